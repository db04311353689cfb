package rewrite

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Budget is the share of a program's time that tracing may take, in millionths.
// At 0 there is none, and tracing is complete.
type Budget uint32

const percent = 10_000

func (b Budget) String() string {
	if b == 0 {
		return ""
	}
	return strconv.FormatFloat(float64(b)/percent, 'f', -1, 64) + "%"
}

// Set implements pflag.Value.
func (b *Budget) Set(text string) error {
	value, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || !(value >= 0.01 && value <= 100) {
		return errors.New("give a percentage from 0.01 to 100, such as 1%")
	}
	*b = Budget(math.Round(value * percent))
	return nil
}

// Type implements pflag.Value.
func (Budget) Type() string { return "PCT" }
