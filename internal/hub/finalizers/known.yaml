# Well-known finalizers of other projects. known.go says what each key means. The first entry
# that fits is used, so one with groups goes before the general one.

# Flux
- name: finalizers.fluxcd.io
  groups: [helm.toolkit.fluxcd.io]
  controller: Flux's helm-controller
  workloads: [helm-controller]
  leaks: the installed Helm releases
- name: finalizers.fluxcd.io
  groups: [kustomize.toolkit.fluxcd.io]
  controller: Flux's kustomize-controller
  workloads: [kustomize-controller]
  leaks: what the Kustomizations applied
- name: finalizers.fluxcd.io
  groups: [source.toolkit.fluxcd.io]
  controller: Flux's source-controller
  workloads: [source-controller]
  leaks: cached source artifacts
- name: finalizers.fluxcd.io
  controller: one of Flux's controllers
  leaks: whatever Flux installed or stored for the object
- name: finalizers.tf.contrib.fluxcd.io
  also: [tf.dependency.of.*]
  controller: the Tofu controller
  workloads: [tofu-controller, tf-controller]
  waitsFor: the Terraform objects that depend on this one, and then a destroy if one is asked for
  leaks: all the infrastructure in the Terraform state

# Argo CD
- name: resources-finalizer.argocd.argoproj.io*
  controller: Argo CD's application controller
  workloads: [application-controller]
  waitsFor: the deployed resources to be deleted, for which the destination cluster must answer
  leaks: everything that the Application deployed
- name: post-delete-finalizer.argocd.argoproj.io*
  also: [pre-delete-finalizer.argocd.argoproj.io*]
  controller: Argo CD's application controller
  workloads: [application-controller]
  waitsFor: the Application's delete hooks to run on the destination cluster
  leaks: whatever the delete hooks clean up, and the hooks' own resources

# Cluster API
- name: cluster.cluster.x-k8s.io
  controller: Cluster API's core controller
  workloads: [capi-controller-manager]
  waitsFor: the cluster's Machines, its control plane and its infrastructure object to go
  leaks: the cluster's machines, networks and load balancers, which may go on costing money
- name: machine.cluster.x-k8s.io
  controller: Cluster API's core controller
  workloads: [capi-controller-manager]
  waitsFor: the Node to be drained, and the infrastructure and bootstrap objects to go
  leaks: a Node that was not drained, and perhaps its server
- name: cluster.x-k8s.io/machineset
  also: [cluster.x-k8s.io/machinedeployment]
  controller: Cluster API's core controller
  workloads: [capi-controller-manager]
  waitsFor: its Machines to go
  leaks: Machines that nothing waits for
- name: kubeadm.controlplane.cluster.x-k8s.io
  controller: Cluster API's kubeadm control plane controller
  workloads: [capi-kubeadm-control-plane-controller-manager]
  waitsFor: the worker Machines to go, and then its own
  leaks: control plane Machines that nothing waits for

# Open Cluster Management
- name: cluster.open-cluster-management.io/api-resource-cleanup
  controller: Open Cluster Management's registration controller
  workloads: [registration-controller]
  waitsFor: every ManifestWork in the cluster's namespace to go, also one that Sexton keeps or skips
  leaks: the work agent's RoleBinding in the cluster's namespace
- name: cluster.open-cluster-management.io/resource-cleanup
  controller: Open Cluster Management's registration controller
  workloads: [registration-controller]
  waitsFor: the add-ons and the ManifestWorks in the cluster's namespace to go
  leaks: the cluster's add-ons and ManifestWorks, and what they deployed
- name: cluster.open-cluster-management.io/manifest-work-cleanup
  controller: Open Cluster Management's work agent, on the managed cluster
  leaks: what the ManifestWork applied on the managed cluster
- name: addon.open-cluster-management.io/addon-pre-delete
  also: [addon.open-cluster-management.io/hosting-addon-pre-delete]
  controller: the add-on's manager
  waitsFor: the pre-delete hook to finish, which runs as a ManifestWork
  leaks: whatever the hook cleans up on the managed cluster

# Crossplane
- name: finalizer.managedresource.crossplane.io
  controller: the object's Crossplane provider
  waitsFor: the external resource to be deleted, for which its ProviderConfig and credentials must exist
  leaks: the external resource, which may go on costing money
- name: composite.apiextensions.crossplane.io
  controller: Crossplane
  workloads: [crossplane]
  leaks: connection details that were published outside the cluster
- name: finalizer.apiextensions.crossplane.io
  controller: Crossplane
  workloads: [crossplane]
  leaks: the claim's composite resource, and all that it composes
- name: in-use.crossplane.io
  controller: the ProviderConfig's Crossplane provider
  waitsFor: the managed resources that use this ProviderConfig to go
  leaks: managed resources that can no longer be deleted, and their external resources

# Rancher, which runs outside a downstream cluster
- name: controller.cattle.io/namespace-auth
  controller: Rancher
  leaks: Rancher's project roles that name the Namespace
- name: controller.cattle.io/*
  controller: Rancher
  leaks: whatever Rancher made for the object, such as roles and bindings
- name: wrangler.cattle.io/*
  controller: a controller of Rancher's family, such as Rancher, K3s or Harvester
  leaks: whatever the handler in the finalizer's name made for the object
- name: fleet.cattle.io/bundle-deployment-finalizer
  controller: Fleet's controller
  workloads: [fleet-controller]
  leaks: whatever Fleet stored for the BundleDeployment

# cert-manager
- name: finalizer.acme.cert-manager.io
  also: [acme.cert-manager.io/finalizer]
  controller: cert-manager
  workloads: [cert-manager]
  leaks: the Challenge's DNS record, or its solver's Pod, Service and Ingress

# Storage
- name: external-provisioner.volume.kubernetes.io/finalizer
  controller: the provisioner of the volume's CSI driver
  waitsFor: the volume to be released, and its disk to be deleted
  leaks: the disk in the storage system
- name: external-attacher/*
  controller: the attacher of the volume's CSI driver
  waitsFor: the volume to be detached from its Node
  leaks: a disk that is still attached
- name: snapshot.storage.kubernetes.io/pvc-as-source-protection
  controller: the CSI snapshot controller
  workloads: [snapshot-controller]
  waitsFor: a snapshot of the claim to be finished
  leaks: a snapshot that may be incomplete
- name: snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection
  controller: the CSI snapshot controller
  workloads: [snapshot-controller]
  waitsFor: a claim that is being restored from the snapshot
  leaks: a claim whose restore may be incomplete
- name: snapshot.storage.kubernetes.io/volumesnapshot-bound-protection
  controller: the CSI snapshot controller
  workloads: [snapshot-controller]
  leaks: the VolumeSnapshotContent, and the snapshot in the storage system
- name: snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection
  controller: the snapshotter of the CSI driver
  leaks: the snapshot in the storage system
- name: cephcluster.ceph.rook.io
  controller: Rook's operator
  workloads: [rook-ceph-operator]
  waitsFor: the pools, file systems and volumes that depend on the cluster to go
  leaks: Ceph's data on the hosts, and volumes that stop working

# Clouds
- name: service.k8s.aws/resources
  also: [ingress.k8s.aws/resources, group.ingress.k8s.aws/*]
  controller: the AWS Load Balancer Controller
  workloads: [aws-load-balancer-controller]
  leaks: the load balancer with its target groups and security groups, which goes on costing money
- name: elbv2.k8s.aws/resources
  controller: the AWS Load Balancer Controller
  workloads: [aws-load-balancer-controller]
  leaks: registered targets, and security group rules
- name: karpenter.sh/termination
  controller: Karpenter
  waitsFor: the Node to be drained, and its instance to be terminated
  leaks: a Node that was not drained, and perhaps its instance

# Others
- name: finalizer.keda.sh
  controller: KEDA's operator
  workloads: [keda-operator]
  leaks: a workload that stays at its present number of replicas
- name: operators.coreos.com/csv-cleanup
  controller: the Operator Lifecycle Manager
  workloads: [olm-operator]
  leaks: the operator's ClusterRoles and their bindings
- name: finalizer.kamaji.clastix.io*
  controller: Kamaji
  workloads: [kamaji]
  leaks: the tenant's data and user in the datastore
- name: cobaltcore.cloud.sap/decommission-hypervisor
  controller: Sexton's hypervisor preset
  waitsFor: the host to be taken out of OpenStack
  leaks: the compute service and its resource providers
  abandoned: true
