package main

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/observe"
	"github.com/penstock-go/penstock/pipeline"
)

func TestSpansAreDrawnToScaleInTheirRows(t *testing.T) {
	var trace observe.Trace
	at := func(ms int) time.Time { return time.Unix(0, 0).Add(time.Duration(ms) * time.Millisecond) }
	for item := range 20 {
		for i, name := range []string{"copy in", "kernels", "copy back"} {
			trace.Add(pipeline.Span{Stage: "a<b", Row: fmt.Sprint("stream ", item%3), Name: name, Start: at(item + i), End: at(item + i + 1)})
		}
	}
	var file bytes.Buffer
	_, err := trace.WriteTo(&file)
	require.NoError(t, err)
	svg, err := render(file.Bytes(), settings{rows: regexp.MustCompile("stream [01]"), from: 3 * time.Millisecond, length: 2 * time.Millisecond})
	require.NoError(t, err)

	type rect struct {
		X    float64 `xml:"x,attr"`
		Y    int     `xml:"y,attr"`
		Fill string  `xml:"fill,attr"`
	}
	var drawn struct {
		Rects []rect   `xml:"rect"`
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawn))
	const middle, first, second = (left + right) / 2, top + 3, top + 3 + rowHeight
	assert.Equal(t, []rect{
		{left, first, colours["copy in"]}, {middle, first, colours["kernels"]},
		{left, second, colours["copy back"]}, {middle, second, colours["copy in"]},
	}, drawn.Rects[1:])
	assert.Contains(t, drawn.Texts, "a<b · stream 1")

	_, err = render(file.Bytes(), settings{rows: regexp.MustCompile(""), from: time.Hour})
	assert.EqualError(t, err, "nothing happens in that stretch")
}
