// Package authbasic is auth_basic. Files are read and passwords hashed off the
// loops; each loop remembers both for as long as the file stays the same.
package authbasic

import (
	"errors"
	"io/fs"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

type settings struct {
	realm, file *session.Template
	realmAt     conf.Pos
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	const in = conf.AnyLevel | conf.LimitExcept
	section := conf.Declare(b.Schema, "ngx_http_auth_basic_module", []conf.Directive[settings]{{
		Name: "auth_basic", In: in, Default: "off",
		Set: conf.Func("realm | off", 1, 1, func(s *settings, c *conf.Call) (err error) {
			s.realmAt = c.Pos
			s.realm, err = b.Template(c, c.Args[0])
			return err
		}),
		Doc: "Asks for a name and password. The realm may hold variables.",
	}, {
		Name: "auth_basic_user_file", In: in,
		Set: conf.Value("file", func(s *settings) **session.Template { return &s.file }, b.Template),
		Doc: "The htpasswd file. A change to it applies to the next request.",
	}})
	g := &guard{confDir: b.ConfPath(""), known: make([]userFiles, len(b.Runtime.Loops))}
	handler := conf.Memo(func(s *settings) httpd.Handler {
		return func(r *httpd.Request) httpd.Result { return g.check(r, s) }
	})
	b.EachLocation(func(loc *httpd.Location) error {
		switch s := section.At(loc.Scope); {
		case s.realm == nil || s.realm.Source == "off":
		case s.file != nil:
			loc.On(httpd.Access, handler(s))
		case loc.Kind != httpd.ServerLevel:
			b.Schema.Warnings.Add(s.realmAt, s.realmAt.Errorf(`"auth_basic" protects nothing without "auth_basic_user_file"`))
		}
		return nil
	})
}

type guard struct {
	confDir string
	known   []userFiles // by loop
}

func (g *guard) check(r *httpd.Request, s *settings) httpd.Result {
	if r.Expand(s.realm) == "off" {
		return httpd.Next
	}
	name, password := r.BasicCredentials()
	if name == "" {
		r.Logf(logging.Info, "no user/password was provided for basic authentication")
		return challenge(r, s.realm)
	}
	path := r.Expand(s.file)
	if !strings.HasPrefix(path, "/") {
		path = r.Arena.Join(g.confDir, path)
	}
	users, err := g.known[r.Loop.ID].load(r.Task, path)
	if loop.NotRun(err) {
		return r.NotRun(err, "the disk of "+path)
	} else if errors.Is(err, fs.ErrNotExist) {
		r.Logf(logging.Error, `open() "%s" failed (%s)`, path, conf.Cause(err))
		return httpd.StatusForbidden
	} else if err != nil {
		r.Logf(logging.Crit, `open() "%s" failed (%s)`, path, conf.Cause(err))
		return httpd.StatusInternalServerError
	}
	switch err := users.verify(r.Task, name, password); err {
	case nil:
		return httpd.Allow
	case loop.ErrAbandoned, loop.ErrBusy:
		return r.NotRun(err, "password hashing")
	case errUnknownUser:
		r.Logf(logging.Error, `user "%s" was not found in "%s"`, name, path)
	case errMismatch:
		r.Logf(logging.Error, `user "%s": password mismatch`, name)
	default:
		r.Logf(logging.Error, `user "%s" in "%s": %v; set it again with htpasswd -B`, name, path, err)
	}
	return challenge(r, s.realm)
}

var quoted = strings.NewReplacer(`"`, `\"`, `\`, `\\`)

// realmText escapes only what variables bring. The directive's own quotes stay,
// as people add parameters with them: auth_basic 'Staff", charset="UTF-8';
func realmText(r *httpd.Request, realm *session.Template) string {
	text := r.Expand(realm)
	if realm.IsConstant() || !strings.ContainsAny(text, `"\`) {
		return text
	}
	texts := make([]string, len(realm.Parts))
	for i, part := range realm.Parts {
		texts[i], _ = part.Get(&r.Session)
		if part.Text == "" {
			texts[i] = quoted.Replace(texts[i])
		}
	}
	return r.Join(texts)
}

func challenge(r *httpd.Request, realm *session.Template) httpd.Result {
	id, status := header.WWWAuthenticate, httpd.Result(httpd.StatusUnauthorized)
	if r.Method == "CONNECT" {
		id = header.ProxyAuthenticate
		status = httpd.StatusProxyAuthRequired
	}
	r.AddHeader(header.Field{Name: id.String(), Value: r.Arena.Join(`Basic realm="`, realmText(r, realm), `"`), ID: id})
	return status
}
