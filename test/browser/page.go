package browser

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// prelude lets a test move the page's clock, and runs the page's timer more often so that it notices soon.
// Its function find returns the first element of a selector that has a text.
const prelude = `{
  const now = Date.now, every = setInterval;
  globalThis.skipped = 0;
  Date.now = () => now() + skipped;
  globalThis.setInterval = (run, ms) => every(run, ms / 4);
  globalThis.find = (selector, text = '') => [...document.querySelectorAll(selector)].find(node => node.textContent.includes(text));
}`

// A Page is one tab. Its methods fail the test on an error, as does anything that the page writes to its console.
type Page struct {
	t       testing.TB
	browser *Browser
	session string
	width   int
}

// Open loads an address in a new tab, which closes when the test ends.
func (b *Browser) Open(t testing.TB, url string) *Page {
	t.Helper()
	var ids struct{ BrowserContextID, TargetID, SessionID string }
	must(t, b.call("", "Target.createBrowserContext", nil, &ids))
	must(t, b.call("", "Target.createTarget", object{"url": "about:blank", "browserContextId": ids.BrowserContextID}, &ids))
	must(t, b.call("", "Target.attachToTarget", object{"targetId": ids.TargetID, "flatten": true}, &ids))
	t.Cleanup(func() {
		_ = b.call("", "Target.disposeBrowserContext", object{"browserContextId": ids.BrowserContextID}, nil)
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, complaint := range b.complaints[ids.SessionID] {
			t.Errorf("the browser's console says: %.1500s", complaint)
		}
	})
	p := &Page{t: t, browser: b, session: ids.SessionID}
	for _, domain := range []string{"Page", "Runtime", "Log"} {
		p.call(domain+".enable", nil)
	}
	p.call("Page.addScriptToEvaluateOnNewDocument", object{"source": prelude})
	p.call("Emulation.setFocusEmulationEnabled", object{"enabled": true})
	p.Dark(false)
	p.Resize(1280)
	p.Visit(url)
	return p
}

func (p *Page) call(method string, params object) {
	p.t.Helper()
	must(p.t, p.browser.call(p.session, method, params, nil))
}

// Visit loads an address, as if it had been typed.
func (p *Page) Visit(url string) {
	p.t.Helper()
	p.Eval("globalThis.left = true")
	p.call("Page.navigate", object{"url": url})
	p.Until("!globalThis.left && document.readyState === 'complete'")
}

// Resize sets the width of the window.
func (p *Page) Resize(width int) {
	p.t.Helper()
	p.width = width
	p.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false})
}

// Dark sets whether the user prefers dark colours.
func (p *Page) Dark(dark bool) {
	p.t.Helper()
	scheme := map[bool]string{true: "dark", false: "light"}[dark]
	p.call("Emulation.setEmulatedMedia", object{"features": []object{
		{"name": "prefers-color-scheme", "value": scheme}, {"name": "prefers-reduced-motion", "value": "reduce"},
	}})
}

func (p *Page) try(script string) (string, error) {
	var answer struct {
		Result           struct{ Value any }
		ExceptionDetails *struct{ Exception struct{ Description string } }
	}
	if err := p.browser.call(p.session, "Runtime.evaluate", object{"expression": script, "returnByValue": true, "awaitPromise": true}, &answer); err != nil {
		return "", err
	}
	if answer.ExceptionDetails != nil {
		return "", fmt.Errorf("%s: %s", script, answer.ExceptionDetails.Exception.Description)
	}
	return fmt.Sprint(answer.Result.Value), nil
}

// Eval returns the value of a script, as fmt prints it.
func (p *Page) Eval(script string) string {
	p.t.Helper()
	value, err := p.try(script)
	must(p.t, err)
	return value
}

// Is waits until a script has a value.
func (p *Page) Is(script, want string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		got, err := p.try(script)
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) {
			text, _ := p.try("location.href + '\\n' + document.body.innerText")
			p.t.Fatalf("%s is %q (error: %v), want %q. The page is %s", script, got, err, want, text)
		}
	}
}

// Until waits until a script is true.
func (p *Page) Until(script string) {
	p.t.Helper()
	p.Is("Boolean("+script+")", "true")
}

func literal(value any) string {
	text, _ := json.Marshal(value) // The values are strings.
	return string(text)
}

// Shows waits until one element of a selector has all of the texts, in which any white space counts as one space.
func (p *Page) Shows(selector string, texts ...string) {
	p.t.Helper()
	p.Until(fmt.Sprintf(`[...document.querySelectorAll(%s)].map(node => node.innerText.replace(/\s+/g, ' ')).some(all => %s.every(text => all.includes(text)))`,
		literal(selector), literal(append([]string{}, texts...))))
}

// Lacks fails the test if the page has a text now.
func (p *Page) Lacks(texts ...string) {
	p.t.Helper()
	page := p.Eval("document.body.innerText")
	for _, text := range texts {
		if strings.Contains(page, text) {
			p.t.Errorf("the page has %q:\n%s", text, page)
		}
	}
}

// Click waits for the first element of a selector that has a text, and clicks it with the mouse.
func (p *Page) Click(selector, text string) {
	p.t.Helper()
	// A section that is still loading would move the element between the look and the click.
	p.Until(fmt.Sprintf(`(globalThis.target = find(%s, %s)) && !find('[aria-busy=true]')`, literal(selector), literal(text)))
	// A refresh may move it too, so a click that would land elsewhere is dropped, and tried again.
	p.Eval(`globalThis.hit = false; void addEventListener('click', globalThis.guard = event => {
		hit = target.contains(event.target);
		if (!hit) { event.preventDefault(); event.stopImmediatePropagation(); }
	}, true)`)
	for range 5 {
		var x, y float64
		_, err := fmt.Sscan(p.Eval(`{
			target.scrollIntoView({block: 'center', inline: 'center'});
			const box = target.getClientRects()[0];
			const point = target.getPointAtLength?.(target.getTotalLength() / 2).matrixTransform(target.getScreenCTM());
			point ? point.x + ' ' + point.y : (box.x + box.width / 2) + ' ' + (box.y + box.height / 2);
		}`), &x, &y)
		must(p.t, err)
		for _, kind := range []string{"mousePressed", "mouseReleased"} {
			p.call("Input.dispatchMouseEvent", object{"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1})
		}
		if p.Eval("hit") == "true" {
			p.Eval("removeEventListener('click', guard, true)")
			return
		}
	}
	p.t.Fatalf("something covers the element %s with the text %q", selector, text)
}

// Press presses Tab, Enter or ArrowDown.
func (p *Page) Press(key string) {
	p.t.Helper()
	codes := map[string]int{"Tab": 9, "Enter": 13, "ArrowDown": 40}
	event := object{"type": "keyDown", "key": key, "code": key, "windowsVirtualKeyCode": codes[key]}
	if key == "Enter" {
		event["text"] = "\r"
	}
	p.call("Input.dispatchKeyEvent", event)
	event["type"] = "keyUp"
	p.call("Input.dispatchKeyEvent", event)
}

// Type replaces the text of a field.
func (p *Page) Type(selector, text string) {
	p.t.Helper()
	p.Until("globalThis.target = find(" + literal(selector) + ")")
	p.Eval("target.focus(); target.select()")
	p.call("Input.insertText", object{"text": text})
}

// Skip moves the page's clock forward.
func (p *Page) Skip(d time.Duration) {
	p.t.Helper()
	p.Eval(fmt.Sprint("skipped += ", d.Milliseconds()))
}

// Screenshot saves a picture of the whole page in the directory that LINKERD_TEST_SCREENSHOTS names, if it is set.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	dir := os.Getenv("LINKERD_TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	var height float64
	_, err := fmt.Sscan(p.Eval("scrollTo(0, 0); document.documentElement.offsetHeight"), &height)
	must(p.t, err)
	var picture struct{ Data []byte }
	clip := object{"x": 0, "y": 0, "width": p.width, "height": height, "scale": 1}
	must(p.t, p.browser.call(p.session, "Page.captureScreenshot", object{"clip": clip, "captureBeyondViewport": true}, &picture))
	must(p.t, os.WriteFile(filepath.Join(dir, name+".png"), picture.Data, 0o600))
}
