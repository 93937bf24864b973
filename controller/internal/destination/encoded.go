package destination

import (
	"sync"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"example.com/linkerd/controller/internal/destination/endpoints"
)

// encoded is a message in wire format. It is built once for all streams, and equal messages have equal bytes.
type encoded []byte

func encode(message proto.Message) encoded {
	// The only error is a string that is not UTF-8, which leaves the bytes complete.
	wire, _ := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, message)
	return wire
}

// A codec hands gRPC the bytes of an encoded message as they are, so that the streams that share one make no copies of it.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if wire, ok := message.(encoded); ok {
		return mem.BufferSlice{mem.SliceBuffer(wire)}, nil
	}
	return c.CodecV2.Marshal(message)
}

// A snapshot is a name's endpoints at one moment, with the messages that lead to it.
type snapshot struct {
	*endpoints.Snapshot

	serial uint64
	// Nearly all streams come from the same earlier snapshot. Once two in a row have, their messages are kept for the rest.
	mu       sync.Mutex
	asked    bool
	lastFrom uint64
	messages []encoded
	// inZone holds the snapshot as the clients of each zone see it.
	inZone map[string]*snapshot
}

func (s *server) newSnapshot(taken *endpoints.Snapshot) *snapshot {
	return &snapshot{Snapshot: taken, serial: s.serial.Add(1)}
}

// snapshotFor returns a snapshot as one client sees it. The clients of a zone share theirs, and so share its messages.
func (s *server) snapshotFor(whole *snapshot, client endpoints.Client) *snapshot {
	switch client = whole.Reduce(client); {
	case client == endpoints.Client{}:
		return whole
	case client.Node != "":
		return s.newSnapshot(whole.For(client))
	}
	whole.mu.Lock()
	defer whole.mu.Unlock()
	if whole.inZone == nil {
		whole.inZone = map[string]*snapshot{}
	}
	if whole.inZone[client.Zone] == nil {
		whole.inZone[client.Zone] = s.newSnapshot(whole.For(client))
	}
	return whole.inZone[client.Zone]
}

// updatesFrom returns the messages that take a proxy to this snapshot. sent is nil on a new stream.
func (s *snapshot) updatesFrom(sent *snapshot) []encoded {
	if sent == nil {
		sent = &snapshot{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	repeated := s.asked && s.lastFrom == sent.serial
	if repeated && s.messages != nil {
		return s.messages
	}
	var messages []encoded
	for _, update := range endpoints.Updates(sent.Snapshot, s.Snapshot) {
		messages = append(messages, encode(update))
	}
	s.asked, s.lastFrom, s.messages = true, sent.serial, nil
	if repeated {
		s.messages = messages
	}
	return messages
}
