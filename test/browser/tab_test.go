//go:build browser

package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/sexton-hq/sexton/test/lab"
)

// tab is a browser of its own, with one page.
type tab struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // It is how chromedp names a tab.
	url string
}

// open starts a browser at the console. Any script error or breach of the content
// security policy fails the test.
func open(t *testing.T, server string) *tab {
	program, err := exec.LookPath("chromium")
	lab.Check(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(lab.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.IgnoreCertErrors, chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	t.Cleanup(closeTab)
	lab.Check(t, chromedp.Do(ctx))

	b, watched := &tab{t: t, ctx: ctx, url: server}, make(chan struct{})
	watching, stopWatching := context.WithCancel(ctx)
	messages := chromedp.Console(watching)
	go func() {
		defer close(watched)
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || message.Type == "error" && !strings.HasPrefix(message.Text, "Failed to load resource")) {
				t.Errorf("the page reports: %s (%s:%d)", message.Text, message.URL, message.Line+1)
			}
		}
	}()
	t.Cleanup(func() {
		stopWatching()
		if <-watched; t.Failed() {
			t.Logf("the page says:\n%s", b.text("body"))
		}
	})
	b.show(laptop)
	b.visit("/")
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, lab.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	lab.Check(b.t, err)
	return result
}

func eval[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

func (b *tab) visit(path string) { run(b, chromedp.Navigate(b.url+path)) }

func (b *tab) keys(keys string) { run(b, chromedp.KeyEvent(keys)) }

func (b *tab) text(selector string) string {
	return eval[string](b, `[...document.querySelectorAll(%q)].map((e) => e.innerText).join("\n")`, selector)
}

func (b *tab) until(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	lab.Eventually(b.t, condition, func() bool { return eval[bool](b, "Boolean(%s)", condition) })
}

// see waits until the elements say all of these things.
func (b *tab) see(selector string, texts ...string) {
	b.t.Helper()
	lab.Eventually(b.t, fmt.Sprintf("%s to say %q", selector, texts), func() bool {
		said := b.text(selector)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) })
	})
}

func (b *tab) count(selector string, want int) {
	b.t.Helper()
	b.until("document.querySelectorAll(%q).length === %d", selector, want)
}

// press focuses the link or button with this text, and presses Enter. So whatever
// the tests do can be done by keyboard.
func (b *tab) press(within, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%q)].some((e) => e.innerText.includes(%q) && (e.focus(), e === document.activeElement))`, within+" :is(a, button)", text)
	b.keys("\r")
}

// confirm answers the open dialog, and waits for it to close.
func (b *tab) confirm(verb string) {
	b.t.Helper()
	b.press("dialog", verb)
	b.count("dialog", 0)
}

func (b *tab) signIn(token string) *tab {
	b.t.Helper()
	b.until(`document.activeElement.id === "token"`)
	b.keys(token + "\r")
	b.count("main h1:not(.sign-in *)", 1)
	return b
}

type screen struct {
	name, scheme  string
	width, height int64
}

var (
	laptop  = screen{"laptop", "light", 1200, 800}
	screens = []screen{{"phone", "light", 375, 740}, {"dark", "dark", 1200, 800}, laptop}
)

func (b *tab) show(s screen) {
	run(b, chromedp.EmulateViewport(s.width, s.height))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: s.scheme}},
	})
	lab.Check(b.t, err)
}

// look checks that the page fits every screen, in that screen's colours.
func (b *tab) look(name string) {
	b.t.Helper()
	for _, s := range screens {
		b.show(s)
		b.until(`innerWidth === %d && getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)[0] < 128 === %t`, s.width, s.scheme == "dark")
		if width := eval[int64](b, "document.documentElement.scrollWidth"); width > s.width {
			b.t.Errorf("%s is %d wide on a %s", name, width, s.name)
		}
		if folder := os.Getenv("SEXTON_SCREENSHOTS"); folder != "" {
			lab.Check(b.t, os.WriteFile(filepath.Join(folder, name+"-"+s.name+".png"), run(b, chromedp.FullScreenshot(100)), 0o600))
		}
	}
}
