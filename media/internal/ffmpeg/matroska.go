package ffmpeg

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/penstock-go/penstock/frame"
)

// Raw video and Y4M have no times, so frames go to ffmpeg in the least Matroska (RFC 9559) that has: one
// track of uncompressed I420, and a cluster for each frame.
const (
	idEBML            = "\x1a\x45\xdf\xa3"
	idDocType         = "\x42\x82"
	idSegment         = "\x18\x53\x80\x67"
	idInfo            = "\x15\x49\xa9\x66"
	idTimestampScale  = "\x2a\xd7\xb1"
	idTracks          = "\x16\x54\xae\x6b"
	idTrackEntry      = "\xae"
	idTrackNumber     = "\xd7"
	idTrackType       = "\x83"
	idCodecID         = "\x86"
	idDefaultDuration = "\x23\xe3\x83"
	idVideo           = "\xe0"
	idPixelWidth      = "\xb0"
	idPixelHeight     = "\xba"
	idFourCC          = "\x2e\xb5\x24"
	idCluster         = "\x1f\x43\xb6\x75"
	idTimestamp       = "\xe7"
	idSimpleBlock     = "\xa3"

	unknownSize = 1<<56 - 1
)

// head appends an element's id and size, the latter always in 8 bytes.
func head(b []byte, id string, size uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b, id...), 1<<56|size)
}

func element(id string, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(head(nil, id, uint64(len(body))), body...)
}

func unsigned(id string, v int64) []byte {
	return binary.BigEndian.AppendUint64(head(nil, id, 8), uint64(v))
}

// streamHeader starts a stream whose times are in microseconds.
func streamHeader(l frame.Layout, period time.Duration) []byte {
	return slices.Concat(
		element(idEBML, element(idDocType, []byte("matroska"))),
		head(nil, idSegment, unknownSize),
		element(idInfo, unsigned(idTimestampScale, int64(time.Microsecond))),
		element(idTracks, element(idTrackEntry,
			unsigned(idTrackNumber, 1), unsigned(idTrackType, 1), element(idCodecID, []byte("V_UNCOMPRESSED")),
			unsigned(idDefaultDuration, int64(period)),
			element(idVideo, unsigned(idPixelWidth, int64(l.Width)), unsigned(idPixelHeight, int64(l.Height)),
				element(idFourCC, []byte("I420"))))))
}

// frameHeader precedes size bytes of samples.
func frameHeader(at time.Duration, size int) []byte {
	const block = "\x81\x00\x00\x80" // track 1, at the cluster's time, a key frame
	inner := append(head(unsigned(idTimestamp, at.Microseconds()), idSimpleBlock, uint64(len(block)+size)), block...)
	return append(head(nil, idCluster, uint64(len(inner)+size)), inner...)
}
