package injector

import (
	"log/slog"

	"k8s.io/utils/lru"
)

// An onceLog reports a lasting fault in a namespace once, and again only after it had ended.
type onceLog struct {
	log  *slog.Logger
	said *lru.Cache
}

func newOnceLog(log *slog.Logger) *onceLog {
	const namespaces = 1024
	return &onceLog{log: log, said: lru.New(namespaces)}
}

func (o *onceLog) warn(namespace, message string, err error) {
	if _, said := o.said.Get(namespace); !said {
		o.said.Add(namespace, nil)
		o.log.Warn(message, "namespace", namespace, "error", err)
	}
}

func (o *onceLog) clear(namespace string) { o.said.Remove(namespace) }
