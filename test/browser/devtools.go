// Package browser drives headless Chromium, for tests of the dashboard.
//
// It speaks the dozen DevTools commands that those tests need, over a pipe. The Go libraries for that protocol
// hold generated code for all of it, and take longer to compile than the tests take to run.
package browser

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// patience bounds each wait. It is long because other tests share the machine.
const patience = 2 * time.Minute

// A Browser is one Chromium process. Its pages share nothing, so tests may use them in parallel.
type Browser struct {
	commands io.Writer
	log      string

	mu      sync.Mutex
	lastID  int
	replies map[int]chan message
	// complaints holds what the console of each session has said.
	complaints map[string][]string
	ended      chan struct{}
}

// A message is a reply to a command, or an event.
type message struct {
	ID      int             `json:"id"`
	Session string          `json:"sessionId"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
	Result  json.RawMessage `json:"result"`
	Error   json.RawMessage `json:"error"`
}

type object = map[string]any

// Start runs a browser until the test ends.
func Start(t testing.TB) *Browser {
	t.Helper()
	program, err := exec.LookPath("chromium-headless-shell")
	if err != nil {
		if program, err = exec.LookPath("google-chrome"); err != nil {
			t.Fatal("neither chromium-headless-shell nor google-chrome is installed; bin/test installs one")
		}
	}
	// Not t.TempDir, which fails the test if one of the browser's helpers still writes there.
	dir, err := os.MkdirTemp("", "browser") //nolint:usetesting // See above.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()

	cmd := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+filepath.Join(dir, "profile"),
		"--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-quic", "--hide-scrollbars", "--disable-background-timer-throttling", "--disable-renderer-backgrounding")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	theirIn, commands, err := os.Pipe()
	must(t, err)
	messages, theirOut, err := os.Pipe()
	must(t, err)
	// The browser reads descriptor 3 and writes 4. It exits when the pipe closes, so it cannot outlive the tests.
	cmd.ExtraFiles, cmd.Stderr = []*os.File{theirIn, theirOut}, log
	must(t, errors.Join(cmd.Start(), theirIn.Close(), theirOut.Close()))
	t.Cleanup(func() { _, _, _, _ = commands.Close(), cmd.Process.Kill(), cmd.Wait(), messages.Close() })

	b := &Browser{commands: commands, log: log.Name(), replies: map[int]chan message{}, complaints: map[string][]string{}, ended: make(chan struct{})}
	go b.listen(bufio.NewReader(messages))
	return b
}

func (b *Browser) listen(messages *bufio.Reader) {
	defer close(b.ended)
	for {
		text, err := messages.ReadBytes(0)
		var m message
		if err != nil || json.Unmarshal(text[:len(text)-1], &m) != nil {
			return
		}
		b.mu.Lock()
		if reply := b.replies[m.ID]; reply != nil {
			reply <- m
			delete(b.replies, m.ID)
		} else if isComplaint(m) {
			b.complaints[m.Session] = append(b.complaints[m.Session], string(m.Params))
		}
		b.mu.Unlock()
	}
}

// isComplaint picks out exceptions and breaches of the content policy. A failed request is for the page to report.
func isComplaint(m message) bool {
	var logged struct {
		Entry struct{ Source, Level string }
	}
	if m.Method == "Log.entryAdded" && json.Unmarshal(m.Params, &logged) == nil {
		return logged.Entry.Level == "error" && logged.Entry.Source != "network"
	}
	return m.Method == "Runtime.exceptionThrown" || m.Method == "Runtime.consoleAPICalled"
}

// call sends a command to a page's session, or with no session to the browser, and decodes its result unless that is nil.
func (b *Browser) call(session, method string, params object, result any) error {
	reply := make(chan message, 1)
	b.mu.Lock()
	b.lastID++
	b.replies[b.lastID] = reply
	command := object{"id": b.lastID, "method": method, "params": params}
	b.mu.Unlock()
	if params == nil {
		delete(command, "params")
	}
	if session != "" {
		command["sessionId"] = session
	}
	text, err := json.Marshal(command)
	if err != nil {
		return err
	}
	if _, err := b.commands.Write(append(text, 0)); err != nil {
		return err
	}
	select {
	case m := <-reply:
		if m.Error != nil {
			return fmt.Errorf("%s: %s", method, m.Error)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	case <-b.ended:
		log, _ := os.ReadFile(b.log)
		return fmt.Errorf("%s: the browser has exited:\n%s", method, log)
	case <-time.After(patience):
		return fmt.Errorf("%s: the browser has not answered in %s", method, patience)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
