package authz

import (
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"google.golang.org/protobuf/proto"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
)

// An authorization takes at least 40 bytes of a message and has at most two authentications. So while each of those stays within
// shortAuthentication, no edit to them can take a message from shortMessage to maxMessageBytes.
const (
	shortAuthentication = 4 << 10
	shortMessage        = 16 << 10
)

// An Outline is all that Review takes from an authentication that a policy refers to. A short one has the same Outline whichever
// clients it lists, so an edit to one that the whole cluster shares need not have every namespace reviewed again.
type Outline struct {
	exists, valid bool
	// long is the object, if it is too long to be left out.
	long *kinds.Object
}

// An Outliner is a Source for Review that takes no notice of a change to an authentication, unless its Outline changes.
type Outliner interface {
	// InFull returns the same objects from a Source that takes notice of every change.
	InFull() Source
}

// Outline takes a MeshTLSAuthentication, a NetworkAuthentication or nil.
func (c Cluster) Outline(authentication *kinds.Object) Outline {
	outline := Outline{exists: authentication != nil}
	var grant inboundpb.Authz
	if outline.valid = outline.exists && c.require(&grant, authentication); proto.Size(&grant) > shortAuthentication {
		outline.long = authentication
	}
	return outline
}

// require has a grant admit only the clients of an authentication. It reports false if that is not valid.
func (c Cluster) require(grant *inboundpb.Authz, authentication *kinds.Object) bool {
	if networks, ok := kinds.Valid[*policy.NetworkAuthentication](authentication); ok {
		grant.Networks = networksOf(networks.Spec.Networks)
		return true
	}
	identities, ok := kinds.Valid[*policy.MeshTLSAuthentication](authentication)
	if ok {
		grant.Authentication = meshTLS(c.identitiesOf(identities.Spec.Identities, identities.Spec.IdentityRefs, authentication.Namespace)...)
	}
	return ok
}

// tooLarge reports whether a port's policy does not fit in a message. For a long one, that depends on more than the Outlines.
func (c Cluster) tooLarge(port Port) bool {
	message := c.Inbound(port)
	if outliner, ok := c.Source.(Outliner); ok && (message.GetLabels()["name"] == TooLarge || proto.Size(message) > shortMessage) {
		c.Source = outliner.InFull()
		message = c.Inbound(port)
	}
	return message.GetLabels()["name"] == TooLarge
}
