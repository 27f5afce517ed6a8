package hub

import (
	"context"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The types through which a hub answers questions about other users. Creating one stores nothing.
var (
	TokenReviews  = Resource{Group: authenticationv1.GroupName, Plural: "tokenreviews"}
	AccessReviews = Resource{Group: authorizationv1.GroupName, Plural: "subjectaccessreviews"}
)

// ReviewToken returns the user whom a token stands for, or nil if the hub does not accept it.
// With audiences, the token must be meant for one of them.
func (h *Hub) ReviewToken(ctx context.Context, token string, audiences []string) (*authenticationv1.UserInfo, error) {
	answer, err := review(ctx, h, TokenReviews, "TokenReview", &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences},
	})
	if err != nil {
		return nil, fmt.Errorf("asking hub %s about a token: %w", h.Name, err)
	}
	status := answer.Status
	// An authenticator that knows nothing of audiences accepts the token, and names none of them.
	meant := len(audiences) == 0 ||
		slices.ContainsFunc(status.Audiences, func(audience string) bool { return slices.Contains(audiences, audience) })
	if !status.Authenticated || !meant || status.User.Username == "" || status.User.Username == "system:anonymous" {
		return nil, nil
	}
	return &status.User, nil
}

// ReviewAccess asks whether a user may use a verb on the object with this name, or with "" on all of its type.
func (h *Hub) ReviewAccess(
	ctx context.Context, user *authenticationv1.UserInfo, verb string, resource Resource, name string,
) (bool, error) {
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range user.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	answer, err := review(ctx, h, AccessReviews, "SubjectAccessReview", &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, UID: user.UID, Groups: user.Groups, Extra: extra,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: verb, Group: resource.Group, Resource: resource.Plural, Name: name,
			},
		},
	})
	if err != nil {
		return false, fmt.Errorf("asking hub %s about a user's rights: %w", h.Name, err)
	}
	status := answer.Status
	if !status.Allowed && !status.Denied && status.EvaluationError != "" {
		return false, fmt.Errorf("hub %s could not work out a user's rights: %s", h.Name, status.EvaluationError)
	}
	return status.Allowed, nil
}

func review[T any](ctx context.Context, h *Hub, resource Resource, kind string, question *T) (answer T, _ error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(question)
	if err != nil {
		return answer, err
	}
	api, object := schema.GroupVersion{Group: resource.Group, Version: "v1"}, &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(api.WithKind(kind))
	object, err = h.dynamic.Resource(api.WithResource(resource.Plural)).Create(ctx, object, metav1.CreateOptions{})
	if err != nil {
		return answer, err
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &answer)
	return answer, err
}
