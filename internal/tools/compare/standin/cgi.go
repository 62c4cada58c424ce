package standin

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"warmline/internal/tools/compare/probe"
)

// answerCGI records a request that is a list of names and values, and returns the response.
func (p *peer) answerCGI(protocol, start string, list []string, readBody func(length int64) string) []byte {
	params := http.Header{}
	for i := 0; i+1 < len(list); i += 2 {
		params[list[i]] = append(params[list[i]], list[i+1])
	}
	visit := probe.Visit{Protocol: protocol}
	visit.Fields = probe.FieldsOf(params)
	length, _ := strconv.ParseInt(visit.Get("CONTENT_LENGTH"), 10, 64)
	visit.Body = readBody(length)
	p.record(visit)
	return replyTo(visit.Get("HTTP_X_STAND_IN"), visit.Get("HTTP_HOST")).text(start, visit.Get("REQUEST_METHOD"))
}

func (p *peer) readSized(length int64) string { return p.readBody(io.LimitReader(p.reader, length)) }

// take reads n bytes, or returns nil.
func (p *peer) take(n int) []byte {
	if n < 0 || n > probe.MaxBody {
		return nil
	}
	data := make([]byte, n)
	if _, err := io.ReadFull(p.reader, data); err != nil {
		return nil
	}
	return data
}

func (p *peer) serveSCGI() {
	prefix, _ := p.reader.ReadSlice(':')
	length, _ := strconv.Atoi(strings.TrimSuffix(string(prefix), ":"))
	list := strings.Split(string(p.take(length+len(","))), "\x00")
	_, _ = p.Write(p.answerCGI("SCGI", "Status:", list, p.readSized))
}

func (p *peer) serveUwsgi() {
	head := p.take(4)
	if head == nil {
		return
	}
	list := splitUwsgi(p.take(int(binary.LittleEndian.Uint16(head[1:]))))
	list = append(list, "(modifiers)", fmt.Sprint(head[0], head[3]))
	_, _ = p.Write(p.answerCGI("uwsgi", "HTTP/1.1", list, p.readSized))
}

func splitUwsgi(block []byte) (list []string) {
	for len(block) >= 2 {
		end := min(2+int(binary.LittleEndian.Uint16(block)), len(block))
		list = append(list, string(block[2:end]))
		block = block[end:]
	}
	return list
}

// FastCGI's kinds of record.
const (
	fastcgiBegin  = 1
	fastcgiEnd    = 3
	fastcgiParams = 4
	fastcgiStdin  = 5
	fastcgiStdout = 6
)

func (p *peer) serveFastCGI() {
	for {
		var streams [256][]byte
		for ended := false; !ended; {
			head := p.take(8)
			if head == nil {
				return
			}
			kind, length := head[1], int(binary.BigEndian.Uint16(head[4:]))
			content := p.take(length + int(head[6]))
			if content == nil || len(streams[kind]) > probe.MaxBody {
				return
			}
			streams[kind] = append(streams[kind], content[:length]...)
			ended = kind == fastcgiStdin && length == 0
		}
		response := p.answerCGI("FastCGI", "Status:", splitFastCGI(streams[fastcgiParams]), func(int64) string {
			return probe.ReadBody(bytes.NewReader(streams[fastcgiStdin]))
		})
		_, err := p.Write(slices.Concat(fastcgiRecord(fastcgiStdout, response), fastcgiRecord(fastcgiStdout, nil), fastcgiRecord(fastcgiEnd, make([]byte, 8))))
		keep := len(streams[fastcgiBegin]) > 2 && streams[fastcgiBegin][2]&1 != 0
		if err != nil || !keep {
			return
		}
	}
}

func fastcgiRecord(kind byte, content []byte) []byte {
	return append([]byte{1, kind, 0, 1, byte(len(content) >> 8), byte(len(content)), 0, 0}, content...)
}

func splitFastCGI(block []byte) (list []string) {
	for len(block) > 0 {
		var lengths [2]int
		for i := range lengths {
			switch {
			case len(block) > 0 && block[0] < 0x80:
				lengths[i], block = int(block[0]), block[1:]
			case len(block) >= 4:
				lengths[i], block = int(binary.BigEndian.Uint32(block)&math.MaxInt32), block[4:]
			default:
				return list
			}
		}
		for _, length := range lengths {
			length = min(length, len(block))
			list = append(list, string(block[:length]))
			block = block[length:]
		}
	}
	return list
}
