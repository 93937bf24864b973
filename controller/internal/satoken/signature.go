package satoken

import (
	"context"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/controller/internal/kube"
)

// leeway is what the API server allows on a token's dates and on its pod's deletion.
const leeway = time.Minute

type claims struct {
	jwt.Claims

	Kubernetes struct {
		Pod struct {
			Name string    `json:"name"`
			UID  types.UID `json:"uid"`
		} `json:"pod"`
	} `json:"kubernetes.io"`
}

// verifySignature does what the API server would, except to see that the ServiceAccount still exists.
func (v *Verifier) verifySignature(ctx context.Context, token string, account Account) error {
	signed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512})
	if err != nil {
		return invalid("it is not a JWT signed as Kubernetes signs them")
	}
	issuer, keys, err := v.keys.find(ctx, signed.Headers[0].KeyID)
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return invalid("the API server does not publish the key that signed it")
	}
	var c claims
	if signed.Claims(keys[0], &c) != nil {
		return invalid("its signature is wrong")
	}
	if c.Expiry == nil {
		return invalid("it never expires")
	}
	if err := c.ValidateWithLeeway(jwt.Expected{Issuer: issuer, AnyAudience: jwt.Audience{v.audience}, Time: v.clock.Now()}, leeway); err != nil {
		return invalid("%v; it must be current, from %s and for the audience %s", err, issuer, v.audience)
	}
	if err := checkSubject(c.Subject, account); err != nil {
		return err
	}
	return v.checkPod(ctx, account.Namespace, c.Kubernetes.Pod.Name, c.Kubernetes.Pod.UID)
}

// checkPod stands in for revocation, so a token that is bound to no pod cannot pass.
func (v *Verifier) checkPod(ctx context.Context, namespace, name string, uid types.UID) error {
	if name == "" {
		return invalid("it is not bound to a pod, which is required where TokenReview is not granted")
	}
	pod, err := kube.Resource[corev1.Pod, corev1.PodList](v.client, v.client.Core, "pods", namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("looking up the token's pod: %w", err)
	}
	if err != nil || pod.UID != uid || pod.DeletionTimestamp != nil && v.clock.Since(pod.DeletionTimestamp.Time) > leeway {
		return invalid("its pod %s/%s has been deleted", namespace, name)
	}
	return nil
}
