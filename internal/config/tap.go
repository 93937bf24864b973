package config

import "example.com/linkerd/internal/names"

// TapServer configures linkerd-tap. It is empty in an install without --tap.
type TapServer struct {
	// PortForward is the most detail that a caller gets where there is no API extension to say who they are.
	PortForward string `json:"portForward" enum:"requests,headers,credentials"`
	// RedactHeaders are treated as credentials, besides the headers whose names say that they are.
	RedactHeaders []string `json:"redactHeaders" format:"label"`
}

// HasTapExtension reports whether the API server passes requests on to linkerd-tap.
func (s *Setup) HasTapExtension() bool { return s.Tap && s.Scope == ScopeCluster }

// An Extension is an APIService of the setup stage.
type Extension struct {
	APIService string
	// Flag is what both stages need for it.
	Flag string
}

// Extensions returns the APIServices that the setup stage registers. A nil record has none.
func (s *Setup) Extensions() (all []Extension) {
	if s != nil && s.HasAPIExtension() {
		all = append(all, Extension{names.APIService(s.Namespace), "--viz"})
	}
	if s != nil && s.HasTapExtension() {
		all = append(all, Extension{names.TapAPIService(s.Namespace), "--tap"})
	}
	return all
}
