//go:build deploy

package deploy

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/test/lab"
)

const chart = "deploy/helm/sexton"

// everyOption sets the values that are off by default.
const everyOption = `
secrets: [kubeconfigs]
image: {tag: test, pullSecrets: [registry]}
api: {tokensSecret: tokens, tlsSecret: tls}
persistence: {storageClass: fast}
discover: {rules: true, hubs: {}}
plugins: [{name: aws, image: aws, path: /login}, {name: gke, volume: {persistentVolumeClaim: {claimName: gke}}, dir: bin}]
serviceAccountAnnotations: {example.com/role: sexton}
installCRD: false
split:
  workers: [webhook, maintenance]
  parts:
    gc: {replicas: 3, secrets: [cloud], env: [{name: GOGC, value: "50"}], resources: {limits: {memory: 1Gi}}}
    webhook: {replicas: 1}
monitoring: {serviceMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}, tlsConfig: {serverName: sexton}}
log: {format: json}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
env: [{name: GOMAXPROCS, value: "2"}]
podLabels: {team: platform}
podAnnotations: {example.com/note: "1"}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {}}
`

const ocmRule = "rules: [{preset: ocm}]\n"

// setConfig returns the flag for a configuration that lacks only its version.
func setConfig(t *testing.T, config string) string {
	return "--set-file=config=" + lab.WriteFile(t, "sexton.yaml", "version: 1\n"+config)
}

func setEveryOption(t *testing.T) string {
	return "--values=" + lab.WriteFile(t, "values.yaml", everyOption)
}

// split returns the least flags that split mode needs, and more.
func split(t *testing.T, config string, more ...string) []string {
	if !strings.Contains(config, "bus:") {
		config = "bus: {url: nats://nats:4222}\n" + config
	}
	return append([]string{"--set=mode=split,api.tokensSecret=tokens", setConfig(t, config)}, more...)
}

func render(t *testing.T, flags ...string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document := range strings.SplitSeq(mustRun(t, nil, "helm", append([]string{"template", "sexton", chart}, flags...)...), "\n---\n") {
		object := &unstructured.Unstructured{}
		lab.Check(t, yaml.UnmarshalStrict([]byte(document), object))
		objects = append(objects, object)
	}
	return objects
}

// ofKind returns the objects whose kind is T's name.
func ofKind[T any](t *testing.T, objects []*unstructured.Unstructured) (found []T) {
	t.Helper()
	for _, object := range objects {
		if object.GetKind() == reflect.TypeFor[T]().Name() {
			var typed T
			encoded, err := object.MarshalJSON()
			lab.Check(t, err)
			lab.Check(t, json.Unmarshal(encoded, &typed))
			found = append(found, typed)
		}
	}
	return found
}

func administrator(t *testing.T) client.Client {
	t.Helper()
	admin, err := client.New(cluster.Config, client.Options{FieldValidation: "Strict"})
	lab.Check(t, err)
	return admin
}

func restrictedNamespace(h *lab.Hub) string {
	return h.Create(lab.Namespace, lab.Name("restricted"), lab.Label("pod-security.kubernetes.io/enforce", "restricted")).Name
}

func TestTheChartLintsAndARestrictedNamespaceAdmitsIt(t *testing.T) {
	admin := client.NewDryRunClient(administrator(t))
	for name, c := range map[string]struct {
		flags         []string
		pods, budgets []string
	}{
		"default":             {pods: []string{"sexton"}},
		"all-in-one, options": {flags: []string{setEveryOption(t)}, pods: []string{"sexton"}},
		"split": {
			flags: split(t, ocmRule),
			pods:  []string{"sexton-api", "sexton-gc", "sexton-watcher"}, budgets: []string{"sexton-api", "sexton-gc", "sexton-watcher"},
		},
		"split, notifications": {
			flags:   split(t, ocmRule+"notifications: [{name: ops, format: slack, urlFile: slack.url}]"),
			pods:    []string{"sexton-api", "sexton-gc", "sexton-watcher", "sexton-webhook"},
			budgets: []string{"sexton-api", "sexton-gc", "sexton-watcher", "sexton-webhook"},
		},
		"split, options": {
			flags:   split(t, ocmRule, setEveryOption(t)),
			pods:    []string{"sexton-api", "sexton-gc", "sexton-maintenance", "sexton-watcher", "sexton-webhook"},
			budgets: []string{"sexton-api", "sexton-gc", "sexton-maintenance", "sexton-watcher"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			mustRun(t, nil, "helm", append([]string{"lint", "--strict", chart}, c.flags...)...)
			namespace := restrictedNamespace(cluster.Use(t))
			objects := render(t, append(c.flags, "--namespace", namespace)...)
			for _, object := range objects {
				lab.Check(t, admin.Create(t.Context(), object.DeepCopy()))
			}

			// Pod Security only warns of a workload; it is the pod that it refuses.
			pods := map[string]labels.Set{}
			for _, deployment := range ofKind[appsv1.Deployment](t, objects) {
				pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
				pod.Name, pod.Namespace, pods[deployment.Name] = deployment.Name, namespace, pod.Labels
				lab.Check(t, admin.Create(t.Context(), pod.DeepCopy()))
				pod.Spec.Containers[0].SecurityContext = nil
				if err := admin.Create(t.Context(), pod); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
					t.Errorf("the namespace does not enforce the restricted level: %v", err)
				}
			}
			if got := slices.Sorted(maps.Keys(pods)); !slices.Equal(got, c.pods) {
				t.Errorf("the deployments are %v, not %v", got, c.pods)
			}

			selectsItsOwn := func(name string, selector map[string]string) {
				for pod, set := range pods {
					if labels.SelectorFromSet(selector).Matches(set) != (pod == name) {
						t.Errorf("the selector of %s is wrong about the pods of %s", name, pod)
					}
				}
			}
			for _, service := range ofKind[corev1.Service](t, objects) {
				selectsItsOwn(service.Name, service.Spec.Selector)
			}
			var budgets []string
			for _, budget := range ofKind[policyv1.PodDisruptionBudget](t, objects) {
				selectsItsOwn(budget.Name, budget.Spec.Selector.MatchLabels)
				budgets = append(budgets, budget.Name)
			}
			if slices.Sort(budgets); !slices.Equal(budgets, c.budgets) {
				t.Errorf("the disruption budgets are %v, not %v", budgets, c.budgets)
			}
		})
	}
}

func TestASecretReachesOnlyThePartsThatNeedIt(t *testing.T) {
	holders := map[string][]string{}
	for _, deployment := range ofKind[appsv1.Deployment](t, render(t, split(t, ocmRule, setEveryOption(t))...)) {
		for _, volume := range deployment.Spec.Template.Spec.Volumes {
			for _, secret := range secretsOf(volume) {
				holders[secret] = append(holders[secret], deployment.Name)
			}
		}
	}
	for secret, want := range map[string]string{"tokens": "sexton-api", "tls": "sexton-api", "cloud": "sexton-gc"} {
		if !slices.Equal(holders[secret], []string{want}) {
			t.Errorf("the Secret %s is in %v, not in %s alone", secret, holders[secret], want)
		}
	}
	if len(holders["kubeconfigs"]) != 5 {
		t.Errorf("the common Secret is only in %v", holders["kubeconfigs"])
	}
}

func TestTheLongestReleaseNameFits(t *testing.T) {
	h := cluster.Use(t)
	r := newRelease(t, h)
	r.name = strings.Repeat("n", 53)
	r.apply(split(t, ocmRule, setEveryOption(t))...)
}

func TestBadValuesAreRefusedWithTheCause(t *testing.T) {
	for want, flags := range map[string][]string{
		"replicaCount":                       {"--set=replicaCount=2"},
		"mode":                               {"--set=mode=apart"},
		"workers":                            split(t, ocmRule, "--set=split.workers={cg}"),
		"config is not a YAML map":           {setConfig(t, "rules: [")},
		"config has no rules":                {setConfig(t, "")},
		`there is no preset "omc"`:           {setConfig(t, "rules: [{preset: omc}]")},
		"needs bus.url":                      {"--set=mode=split,api.tokensSecret=tokens"},
		"needs api.tokensSecret":             split(t, ocmRule, "--set=api.tokensSecret="),
		"sets release.apiGroups; set rbac":   {setConfig(t, "rules: [{preset: stuck-namespace, release: {finalizers: [a/b], apiGroups: [a]}}]")},
		"no preset; set rbac.roles":          {setConfig(t, ownRule)},
		`not the output of "sexton rbac"`:    {"--set=rbac.roles=kind: Role"},
		"name its worker in split.workers":   split(t, ownRule, setRoles(t, ownRule)),
		"a role for the worker gc; add that": split(t, ownRule, setRoles(t, ownRule), "--set=split.workers={webhook}"),
		"needs monitoring.tlsConfig":         {"--set=api.tlsSecret=tls,api.tokensSecret=tokens,monitoring.serviceMonitor=true"},
		"both a value and a key of config":   {"--set=discover.rules=true", setConfig(t, "discover: {rules: true}")},
		"config in braces":                   {"--set=discover.rules=true", "--set-literal=config={version: 1}"},
		"plugins":                            {"--set=plugins[0].name=aws"},
		"api.tlsSecret needs":                {"--set=api.tlsSecret=tls"},
	} {
		_, err := tool(t, nil, "helm", append([]string{"template", chart}, flags...)...)
		if err == nil {
			t.Errorf("%v is accepted", flags)
		} else if _, printed, _ := strings.Cut(err.Error(), "\n"); !strings.Contains(printed, want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
}

func TestTheChartAndTheComposeFileKnowEveryWorker(t *testing.T) {
	completions, err := lab.Run(nil, "__completeNoDesc", "worker", "")
	lab.Check(t, err)
	workers := slices.DeleteFunc(strings.Fields(completions), func(word string) bool { return strings.HasPrefix(word, ":") })

	var schema struct {
		Definitions struct{ Worker struct{ Enum []string } }
	}
	lab.Check(t, json.Unmarshal([]byte(read(t, chart+"/values.schema.json")), &schema))
	if known := schema.Definitions.Worker.Enum; !slices.Equal(known, workers) {
		t.Errorf("the values schema has the workers %v, not %v", known, workers)
	}
	services := composeServices(t)
	for _, worker := range workers {
		if command := services[worker].Command; len(command) < 2 || command[0] != "worker" || command[1] != worker {
			t.Errorf("the compose service %s runs %v", worker, command)
		}
	}
}
