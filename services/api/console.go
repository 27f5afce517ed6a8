package api

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"slices"
	"time"
)

//go:embed console
var consoleFiles embed.FS

// consolePolicy allows the console's own files and nothing else. Trusted Types, with
// no policy, make the browser refuse every way of turning text into markup.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// consoleTypes does not ask the system, whose table may be wrong or missing.
var consoleTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// startConsole serves the console. Its files hold no data, so they need no token.
// The routes under /console/api/ are its own, and no part of the versioned API.
func (a *api) startConsole() {
	a.mount(slices.Concat(a.sessionRoutes(), a.consoleRoutes()))
	a.Mux.Handle("GET /{$}", http.RedirectHandler(consolePath, http.StatusFound))
	for _, page := range []string{"{$}", "tasks", "tasks/{id}", "events", "rules", "hubs", "stuck"} {
		a.Mux.HandleFunc("GET /console/"+page, func(w http.ResponseWriter, r *http.Request) {
			serveConsoleFile(w, r, "index.html")
		})
	}
	a.Mux.HandleFunc("GET /console/assets/{name}", func(w http.ResponseWriter, r *http.Request) {
		serveConsoleFile(w, r, r.PathValue("name"))
	})
}

func (a *api) consoleRoutes() []route {
	return []route{
		a.stuckRoute(),
		a.stuckWhyRoute(),
		get(route{path: "/console/api/activity", query: map[string]string{"span": "1h, 24h or 7d"}}, a.activity),
		get(route{path: "/console/api/attention"}, a.attention),
		a.logRoute(),
	}
}

func serveConsoleFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := consoleFiles.ReadFile("console/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", consoleTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", consolePolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	// A browser asks each time, so an upgrade never mixes old files with new.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
