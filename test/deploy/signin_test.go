//go:build deploy

package deploy

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestTheChartGivesOnlyTheAPIWhatSignInNeeds(t *testing.T) {
	const config = ocmRule + "bus: {url: nats://nats:4222}\nauth: {kubernetes: {}}\n"
	expectRoles(t, printRoles(t, config), setConfig(t, config))
	for _, pod := range ofKind[appsv1.Deployment](t, render(t, setConfig(t, config), "--set=mode=split,api.oidcSecret=oidc")) {
		mounted := slices.ContainsFunc(pod.Spec.Template.Spec.Volumes[0].Projected.Sources,
			func(source corev1.VolumeProjection) bool { return source.Secret.Name == "oidc" })
		if mounted != (pod.Name == "sexton-api") {
			t.Errorf("%s has the client's secret: %t", pod.Name, mounted)
		}
	}
}
