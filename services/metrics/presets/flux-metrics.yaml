# Needs metrics.proxy or metrics.pushgateways. Types that are not installed are waited for.
watch:
  resources:
    - terraforms.infra.contrib.fluxcd.io
    - kustomizations.kustomize.toolkit.fluxcd.io
    - helmreleases.helm.toolkit.fluxcd.io
    - buckets.source.toolkit.fluxcd.io
    - gitrepositories.source.toolkit.fluxcd.io
    - helmcharts.source.toolkit.fluxcd.io
    - helmrepositories.source.toolkit.fluxcd.io
    - ocirepositories.source.toolkit.fluxcd.io
    - alerts.notification.toolkit.fluxcd.io
    - providers.notification.toolkit.fluxcd.io
    - receivers.notification.toolkit.fluxcd.io
    - imagepolicies.image.toolkit.fluxcd.io
    - imagerepositories.image.toolkit.fluxcd.io
    - imageupdateautomations.image.toolkit.fluxcd.io
metrics:
  labels: {kind: kind, namespace: namespace, name: name}
  families:
    - gotk_reconcile_condition
    - gotk_suspend_status
    - gotk_reconcile_duration_seconds
