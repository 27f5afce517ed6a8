package inventory

import "context"

// Cluster returns the kube-system UID that a hub's name stands for, or "" if the
// hub has not been reached yet.
func (i *Inventory) Cluster(ctx context.Context, hubName string) (string, error) {
	row, err := i.identities.Get(ctx, identityKey(hubName))
	if row.Value == nil {
		return "", err
	}
	return row.Value.UID, err
}
