package runtime

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestTheDocumentedWorkerTakesOnePackageAndOneLine(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(lab.Root(), "docs", "architecture.md"))
	lab.Check(t, err)
	_, section, _ := strings.Cut(string(page), "### Adding a worker")
	block := func(language string) string {
		_, rest, _ := strings.Cut(section, "```"+language+"\n")
		code, _, _ := strings.Cut(rest, "```")
		return code
	}
	wiring := lab.Edit{File: "cmd/sexton/main.go", Old: "gc.Worker(),", New: "gc.Worker(), stamp.Worker(),"}
	imported := strings.Replace(wiring.Apply(t), "import (", `import ("github.com/sexton-hq/sexton/services/stamp"`, 1)
	lab.UseBinary(t, lab.BuildWith(t, lab.Edit{File: "services/stamp/stamp.go", New: block("go")}, lab.Edit{File: wiring.File, New: imported}))

	h := cluster.Use(t)
	s := h.Run(strings.TrimPrefix(block("yaml"), "version: 1\n"))
	owner := h.Create(lab.Tenant, lab.Name("tenant"))
	dependent := h.Create(lab.ConfigMap, owner.Name+"/c")
	owner.WaitFinalizer("sexton.dev/stamp")
	if plan := s.CLI("plan", "--config", s.ConfigFile, "tenant/"+owner.Name); !strings.Contains(plan, "stamp "+dependent.String()) {
		t.Errorf("the plan:\n%s", plan)
	}
	owner.Delete()
	owner.WaitGone()
	if receipts := s.Receipts(owner); dependent.Get().GetAnnotations()["sexton.dev/orphan"] != "true" || receipts[0].Action != "stamp" {
		t.Errorf("the dependent is not stamped; receipts: %+v", receipts)
	}
}
