package lab

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Account is a service account that signs in to Sexton.
type Account struct {
	Object
	// Actor is its name in Sexton.
	Actor string
	// Bindings has one for each of its rights.
	Bindings []Object
}

// NewAccount makes an account with rights on Sexton's hubs, such as "view" or "admin eu".
func (h *Hub) NewAccount(rights ...string) *Account {
	h.t.Helper()
	name, kind := Name("user"), Kind{Version: "v1", Plural: "serviceaccounts", Kind: "ServiceAccount", Namespaced: true}
	a := &Account{Object: h.Create(kind, "default/"+name), Actor: "kubernetes:system:serviceaccount:default:" + name}
	for _, right := range rights {
		verb, hubs, _ := strings.Cut(right, " ")
		role := h.Create(ClusterRole, Name("role"),
			fmt.Sprintf("rules: [{apiGroups: [sexton.dev], resources: [hubs], verbs: [%s], resourceNames: [%s]}]", verb, hubs))
		a.Bindings = append(a.Bindings, h.Create(ClusterRoleBinding, role.Name,
			fmt.Sprintf("{roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, namespace: default, name: %s}]}", role.Name, name)))
	}
	h.Grant() // The API server takes in roles in order, so it then knows these.
	return a
}

// Token makes a new token. Without audiences it is for the hub itself.
func (a *Account) Token(audiences ...string) string {
	t := a.hub.t
	t.Helper()
	request := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "metadata": map[string]any{"name": a.Name},
	}}
	Check(t, unstructured.SetNestedStringSlice(request.Object, audiences, "spec", "audiences"))
	answer, err := a.Client().Create(context.Background(), request, metav1.CreateOptions{}, "token")
	Check(t, err)
	token, _, err := unstructured.NestedString(answer.Object, "status", "token")
	Check(t, err)
	return token
}
