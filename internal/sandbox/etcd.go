package sandbox

import (
	"errors"
	"os"
	"strings"
)

// EtcdURL is where etcd's client finds the sandbox's store. Only this user can reach it.
func (s *Sandbox) EtcdURL() string {
	return "unix://" + s.Path(strings.TrimPrefix(etcdClientURL, "unix://"))
}

// removeEtcdSockets removes those that a killed etcd has left, since the next one may refuse to replace them.
func (s *Sandbox) removeEtcdSockets() error {
	return errors.Join(os.RemoveAll(s.Path(etcdSocket)), os.RemoveAll(s.Path(strings.TrimPrefix(etcdPeerURL, "unix://"))))
}
