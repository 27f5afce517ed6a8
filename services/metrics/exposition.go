package metrics

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub/mirror"
	"github.com/sexton-hq/sexton/internal/text"
)

// subject is the object that a series says it is about.
type subject struct {
	// types comes from the series' family, and the rest from its labels.
	types typeList
	kind  string
	mirror.Key
}

// exposition is an upstream's answer, in the format that it chose. It is never
// converted: that would change "le" values, and lose exemplars or native histograms.
type exposition interface {
	// subjects returns those that the series of the filtered families name.
	subjects() sets.Set[subject]
	// write writes all but the series of these subjects.
	write(w io.Writer, without sets.Set[subject]) error
}

func (s *Spec) parse(contentType string, body []byte) (exposition, error) {
	media, parameters, _ := mime.ParseMediaType(contentType)
	switch {
	case media == "text/plain":
		return s.parseText(body)
	case media == expfmt.OpenMetricsType:
		if !endsWithEOF(body) {
			return nil, errors.New("it is OpenMetrics without the closing \"# EOF\"")
		}
		return s.parseText(body)
	case media == expfmt.ProtoType && parameters["encoding"] == "delimited":
		return s.parseProtobuf(body)
	}
	return nil, fmt.Errorf("its type %q is not Prometheus text, OpenMetrics or delimited protobuf",
		text.Clip(contentType, 200))
}

type protobufExposition struct {
	labels   Labels
	families []protobufFamily
}

// protobufFamily is decoded if it is filtered, and otherwise kept as it came.
type protobufFamily struct {
	decoded *dto.MetricFamily
	encoded []byte
	types   typeList
}

func (s *Spec) parseProtobuf(body []byte) (exposition, error) {
	e := &protobufExposition{labels: s.Labels}
	for len(body) > 0 {
		// Unlike a stream decoder, this allocates nothing on the word of a length prefix.
		message, length := protowire.ConsumeBytes(body)
		if length < 0 {
			return nil, fmt.Errorf("its protobuf is damaged: %w", protowire.ParseError(length))
		}
		family := protobufFamily{decoded: &dto.MetricFamily{}, encoded: body[:length]}
		if err := proto.Unmarshal(message, family.decoded); err != nil {
			return nil, fmt.Errorf("its protobuf is damaged: %w", err)
		}
		if family.decoded.GetName() == "" {
			return nil, errors.New("its protobuf has a family without a name")
		}
		var filtered bool
		family.types, filtered = s.typesOf(family.decoded.GetName())
		if !filtered {
			family.decoded = nil
		}
		e.families = append(e.families, family)
		body = body[length:]
	}
	return e, nil
}

func (e *protobufExposition) subjectOf(family protobufFamily, metric *dto.Metric) subject {
	about := subject{types: family.types}
	for _, label := range metric.GetLabel() {
		if field := e.labels.field(&about, label.GetName()); field != nil {
			*field = label.GetValue()
		}
	}
	return about
}

func (e *protobufExposition) subjects() sets.Set[subject] {
	found := sets.New[subject]()
	for _, family := range e.families {
		for _, metric := range family.decoded.GetMetric() {
			found.Insert(e.subjectOf(family, metric))
		}
	}
	return found
}

func (e *protobufExposition) write(w io.Writer, without sets.Set[subject]) (err error) {
	for _, family := range e.families {
		if family.decoded == nil {
			_, err = w.Write(family.encoded)
		} else {
			dropped := func(metric *dto.Metric) bool { return without.Has(e.subjectOf(family, metric)) }
			family.decoded.Metric = slices.DeleteFunc(family.decoded.Metric, dropped)
			if len(family.decoded.Metric) > 0 {
				_, err = protodelim.MarshalTo(w, family.decoded)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// field returns the part of a subject that a label holds, or nil.
func (l Labels) field(of *subject, label string) *string {
	switch label {
	case "":
	case l.Kind:
		return &of.kind
	case l.Namespace:
		return &of.Namespace
	case l.Name:
		return &of.Name
	}
	return nil
}
