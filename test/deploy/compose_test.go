//go:build deploy

package deploy

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-hq/sexton/test/lab"
)

type composeService struct {
	Build       *struct{}
	Command     []string
	Environment map[string]string
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

func composeServices(t *testing.T, env ...string) map[string]composeService {
	t.Helper()
	var project struct{ Services map[string]composeService }
	lab.Check(t, json.Unmarshal([]byte(mustRun(t, env, "docker-compose", "--env-file", os.DevNull, "config", "--format", "json")), &project))
	return project.Services
}

// mounts returns the source of each mount. A volume is a new folder.
func (s composeService) mounts(t *testing.T) map[string]string {
	mounts := map[string]string{}
	for _, volume := range s.Volumes {
		if mounts[volume.Target] = volume.Source; volume.Type != "bind" {
			mounts[volume.Target] = t.TempDir()
		}
	}
	return mounts
}

// startNATS runs the service's configuration on the server that Sexton embeds.
func (s composeService) startNATS(t *testing.T) (address string) {
	t.Helper()
	mounts := s.mounts(t)
	options, err := server.ProcessConfigFile(relocate(mounts, s.Command)[1])
	lab.Check(t, err)
	if !options.SyncAlways || mounts[options.StoreDir] == "" {
		t.Fatalf("NATS does not sync every write to a volume")
	}
	options.StoreDir, options.Host, options.Port = mounts[options.StoreDir], "127.0.0.1", server.RANDOM_PORT
	options.NoSigs, options.NoLog = true, true
	started, err := server.NewServer(options)
	lab.Check(t, err)
	started.Start()
	t.Cleanup(func() {
		started.Shutdown()
		started.WaitForShutdown()
	})
	lab.Eventually(t, "NATS to start", func() bool { return started.ReadyForConnections(lab.Patience) })
	return started.Addr().String()
}

var prometheusListening = regexp.MustCompile(`msg="Listening on".* address=(\S+)`)

// startPrometheus runs the service with pairs of text replaced in its
// configuration. It returns a function that gets a path from it.
func (s composeService) startPrometheus(t *testing.T, pairs ...string) (get func(path string) string) {
	t.Helper()
	const file = "/etc/prometheus/prometheus.yaml"
	mounts := s.mounts(t)
	config := relocate(mounts, []string{strings.NewReplacer(append(pairs, "15s", "1s")...).Replace(read(t, mounts[file]))})[0]
	if name := regexp.MustCompile(`[a-z]+:8470`).FindString(config); name != "" {
		t.Fatalf("Prometheus scrapes %s, which is no service", name)
	}
	mounts[file] = lab.WriteFile(t, "prometheus.yaml", config)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	lab.Check(t, err)
	defer log.Close()
	process := lab.Command("prometheus", append(relocate(mounts, s.Command), "--web.listen-address=127.0.0.1:0")...)
	process.Stderr = log
	lab.Check(t, process.Start())
	t.Cleanup(func() {
		_, _ = process.Process.Kill(), process.Wait() // Being killed is its expected end.
		if t.Failed() {
			t.Logf("the log of Prometheus:\n%s", read(t, log.Name()))
		}
	})
	var match []string
	lab.Eventually(t, "Prometheus to listen", func() bool {
		match = prometheusListening.FindStringSubmatch(read(t, log.Name()))
		return match != nil
	})
	return func(path string) string {
		_, body := fetch(http.DefaultClient, "http://"+match[1]+path)
		return body
	}
}

func TestTheComposeServicesCleanUpAClusterUnderPrometheus(t *testing.T) {
	h := cluster.Use(t)
	const shipped = "deploy/compose/config/sexton.yaml"
	if out, err := lab.Run(nil, "config", "show", filepath.Join(lab.Root(), shipped)); err != nil || !strings.Contains(out, "dryRun: true") {
		t.Fatalf("the shipped configuration is not a dry run: %v\n%s", err, out)
	}
	config := filepath.Join(t.TempDir(), "sexton.yaml")
	services := composeServices(t, "KUBECONFIG="+h.Gateway.Kubeconfig, "SEXTON_CONFIG_DIR="+filepath.Dir(config))
	edit := strings.NewReplacer("nats:4222", services["nats"].startNATS(t), "dryRun: true", "")
	lab.Check(t, os.WriteFile(config, []byte(edit.Replace(read(t, shipped))), 0o600))
	h.Grant(lab.Roles(t, "--config", config)...)

	parts := map[string]*lab.Sexton{}
	var addresses []string
	for name, service := range services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port beyond loopback", name)
			}
		}
		if service.Build == nil {
			continue
		}
		mounts := service.mounts(t)
		s := lab.NewSexton(t, "", relocate(mounts, service.Command)...)
		for key, value := range service.Environment {
			s.Env = append(s.Env, relocate(mounts, []string{key + "=" + value})...)
		}
		s.ConfigFile, s.DataDir = relocate(mounts, []string{service.Environment["SEXTON_CONFIG"]})[0], mounts["/var/lib/sexton"]
		s.Launch()
		parts[name], addresses = s, append(addresses, name+":8470", strings.TrimPrefix(s.URL, "http://"))
	}
	prometheus := services["prometheus"].startPrometheus(t, addresses...)
	for _, s := range parts {
		s.WaitReady()
	}

	cleanUpACluster(h, parts["api"])
	for _, query := range []string{
		`sum(up{job="sexton"}) == ` + strconv.Itoa(len(parts)),
		`sexton_tasks{rule="ocm", state="done"} == 1`,
	} {
		lab.Eventually(t, query, func() bool {
			return strings.Contains(prometheus("/api/v1/query?query="+url.QueryEscape(query)), `"value"`)
		})
	}
	if !strings.Contains(prometheus("/api/v1/rules"), "SextonBreakerOpen") {
		t.Errorf("Prometheus has not loaded the alerts")
	}
}

// What .dockerignore keeps from the builder must not be needed by it.
func TestTheImagesBuildContextHasEverySourceFile(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f",
		`{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}} {{end}}{{range .EmbedFiles}}{{$.Dir}}/{{.}} {{end}}{{end}}`, "./cmd/sexton")
	list.Dir = lab.Root()
	sources, err := list.Output()
	lab.Check(t, err)
	ignore := read(t, ".dockerignore")
	for source := range strings.FieldsSeq(string(sources)) {
		path, err := filepath.Rel(lab.Root(), source)
		lab.Check(t, err)
		if top, _, _ := strings.Cut(path, "/"); !strings.Contains(ignore, "\n!"+top+"\n") || strings.Contains(path, "/testdata/") {
			t.Errorf(".dockerignore leaves out %s", path)
		}
	}
}
