package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Change is one write that the API server has stored.
type Change struct {
	// Object is as the write left it, or as it last was if it is Gone.
	Object client.Object
	Gone   bool
}

// etcdEntry and etcdResponse are what is needed of etcd's JSON API.
type etcdEntry struct {
	Key, Value []byte
	Revision   int64 `json:"mod_revision,string"`
}

type etcdResponse struct {
	Error  json.RawMessage
	Result struct {
		Canceled bool
		Events   []struct {
			Type   string
			KV     etcdEntry
			PrevKV etcdEntry `json:"prev_kv"`
		}
	}
}

// Follow calls see with every change under these keys of etcd, such as "pods" or "karpenter.sh", from the
// sandbox's start until ctx ends. Unlike the API's watches, it gives all kinds in one order and misses nothing
// when the API server or etcd restarts. It must be called before etcd is first compacted, five minutes after the start.
func (s *Sandbox) Follow(ctx context.Context, keys []string, see func(Change)) error {
	var seen int64
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if err := s.followAfter(ctx, &seen, keys, see); !errors.Is(err, errEtcdAway) {
			return false, err
		}
		return false, nil
	})
}

var errEtcdAway = errors.New("etcd does not answer")

// followAfter is Follow for one connection. It keeps the revision that was last seen up to date.
func (s *Sandbox) followAfter(ctx context.Context, seen *int64, keys []string, see func(Change)) error {
	const root, pastRoot = "/registry/", "/registry0"
	body, err := json.Marshal(map[string]any{"create_request": map[string]any{
		"key": []byte(root), "range_end": []byte(pastRoot), "start_revision": *seen + 1, "prev_kv": true,
	}})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/v3/watch", bytes.NewReader(body))
	if err != nil {
		return err
	}
	etcd := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.Path(etcdSocket))
	}}}
	response, err := etcd.Do(request)
	if err != nil {
		return errEtcdAway
	}
	defer func() { _ = response.Body.Close() }()

	stream, objects := json.NewDecoder(response.Body), serializer.NewCodecFactory(s.Client.Scheme()).UniversalDeserializer()
	for {
		var next etcdResponse
		if err := stream.Decode(&next); err != nil || next.Error != nil {
			return errEtcdAway
		}
		if next.Result.Canceled {
			return fmt.Errorf("etcd has ended the watch after revision %d", *seen)
		}
		for _, event := range next.Result.Events {
			entry, gone := event.KV, event.Type == "DELETE"
			*seen = entry.Revision
			if !slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(string(entry.Key), root+key+"/") }) {
				continue
			}
			if gone {
				entry = event.PrevKV
			}
			decoded, _, err := objects.Decode(entry.Value, nil, nil)
			object, isObject := decoded.(client.Object)
			if !isObject {
				return fmt.Errorf("decoding %s: %w", event.KV.Key, err)
			}
			see(Change{Object: object, Gone: gone})
		}
	}
}
