package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
)

// A backend is a real server, known by its port. It listens on every address of its namespace.
type backend int

const (
	web backend = 9000 + iota
	php
	memcached
	tomcat
)

// need starts a backend unless it runs, and returns its address. far puts it beyond the delay.
func (l *lab) need(b backend, far bool) (addr string, err error) {
	host, key := "127.0.0.1", b
	var enter []string
	if far {
		if l.far == nil {
			l.far, err = newFarSide()
			if err != nil {
				return "", err
			}
		}
		host = farNetwork + "1"
		key = -b
		enter = l.far.enter()
	}
	addr = fmt.Sprintf("%s:%d", host, b)
	if l.backends[key] {
		return addr, nil
	}
	args, err := l.backendCommand(b)
	if err == nil {
		_, err = start(args[0], addr, append(enter, args...))
	}
	if err == nil && b == memcached {
		err = fillMemcached(addr)
	}
	if err == nil && b == tomcat {
		progress("warming Tomcat")
		_, err = load{target: "/work.jsp?ms=0", size: pages["/7k"], connections: 30, seconds: 20}.warm(addr)
	}
	l.backends[key] = err == nil
	return addr, err
}

func (l *lab) backendCommand(b backend) ([]string, error) {
	if b == web {
		return l.configure("nginx", &setup{Listen: fmt.Sprint(int(b)),
			Server: "location = /16 { return 200 " + string(page(16)) + "; } location /api/ { alias " + l.dir + "/www/; }"})
	}
	dir, err := l.newFolder()
	switch b {
	case php:
		fpm, _ := filepath.Glob("/usr/sbin/php-fpm*")
		ini := fmt.Sprintf("[global]\nerror_log=log\n[www]\nuser=root\npm=static\npm.max_children=24\nlisten=0.0.0.0:%d\n", b)
		return []string{append(fpm, "php-fpm")[0], "-F", "-R", "-p", dir, "-y", dir + "/ini"},
			errors.Join(err, os.WriteFile(dir+"/ini", []byte(ini), 0o644))
	case memcached:
		return []string{"memcached", "-u", "root", "-t1", "-b4096", fmt.Sprint("-p", int(b))}, err
	}
	return []string{"env", "CATALINA_BASE=" + dir, "/usr/share/tomcat10/bin/catalina.sh", "run"}, errors.Join(err,
		command("sh", "-ec", `cd $0; mkdir -p conf temp webapps/ROOT; cp ../files/server.xml /usr/share/tomcat10/etc/web.xml conf
			cp ../files/work.jsp webapps/ROOT`, dir))
}

func fillMemcached(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(conn, "set 2k 0 0 2048\r\n%s\r\n", page(2048)) // the read fails too
	_, err = io.ReadFull(conn, make([]byte, len("STORED\r\n")))
	return errors.Join(err, conn.Close())
}
