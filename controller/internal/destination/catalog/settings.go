package catalog

import (
	"reflect"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod"
)

// Settings are the install's settings, parsed. They are never modified, only replaced.
type Settings struct {
	*config.Mesh
	meshpod.MeshSettings
}

// ParseSettings reads the fields of mesh that are text.
func ParseSettings(mesh *config.Mesh) (*Settings, error) {
	parsed, err := meshpod.ParseMeshSettings(mesh)
	if err != nil {
		return nil, err
	}
	return &Settings{mesh, parsed}, nil
}

// sameRecords reports whether objects are reduced to the same records under both settings.
func (s *Settings) sameRecords(other *Settings) bool {
	return reflect.DeepEqual(s.Pods, other.Pods)
}

// OpaqueByDefault reports whether the install lists the port as opaque.
func (s *Settings) OpaqueByDefault(port uint16) bool { return s.Pods.Opaque.Contains(int32(port)) }
