package config

import (
	"encoding/hex"
	"fmt"
	"image/color"
	"strconv"
	"strings"

	"golang.org/x/image/colornames"
)

// colour is a colour as a file spells it.
type colour struct{ color.NRGBA }

func (c *colour) UnmarshalText(text []byte) error {
	s := strings.ToLower(string(text))
	if named, ok := colornames.Map[s]; ok || s == "transparent" {
		c.NRGBA = color.NRGBA(named)
		return nil
	}
	v := channels(s)
	if len(v) != 3 && len(v) != 4 {
		return fmt.Errorf(`unknown colour %q; write a name such as white, or "114,114,114" or "#727272"`, text)
	}
	v = append(v, 255)
	c.NRGBA = color.NRGBA{v[0], v[1], v[2], v[3]}
	return nil
}

func channels(s string) (values []byte) {
	if digits, ok := strings.CutPrefix(s, "#"); ok {
		if len(digits) == 3 {
			digits = string([]byte{digits[0], digits[0], digits[1], digits[1], digits[2], digits[2]})
		}
		if values, err := hex.DecodeString(digits); err == nil {
			return values
		}
	}
	for part := range strings.SplitSeq(s, ",") {
		v, err := strconv.ParseUint(strings.TrimSpace(part), 10, 8)
		if err != nil {
			return nil
		}
		values = append(values, byte(v))
	}
	return values
}
