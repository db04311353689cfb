package present

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"

	"github.com/go-echarts/go-echarts/v2/charts"
	"github.com/go-echarts/go-echarts/v2/opts"

	"hardrace/bench"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.js
	pageScript string
	//go:embed echarts/echarts.min.js
	echartsScript string
	//go:embed echarts/NOTICE
	echartsNotice string
	//go:embed echarts/LICENSE
	echartsLicence string
	//go:embed echarts/LICENSE-d3
	d3Licence string
)

const paleOpacity = 0.35

type pageSection struct {
	section
	Chart string // a pageChart as JSON
}

// pageChart is what page.js draws. go-echarts' own templates paste options into a script
// unescaped, so only its options are used, and they travel as an attribute's value.
type pageChart struct {
	Option json.RawMessage `json:"option"`
	// Values has the intervals, by series and category.
	Values [][]*bench.Ratio `json:"values"`
}

// Page writes the result as one page of charts and tables, which needs no network.
func Page(w io.Writer, r *bench.Result) error {
	// A browser drops carriage returns before it checks a script's hash.
	script := strings.ReplaceAll(echartsScript, "\r", "") + "\n" + pageScript
	sum := sha256.Sum256([]byte(script))
	page := struct {
		Heading, Policy, Licences string
		Sections                  []pageSection
		Script                    template.JS
	}{
		Heading: heading(r), Script: template.JS(script), Licences: echartsNotice + "\n" + echartsLicence + "\n" + d3Licence,
		Policy: fmt.Sprintf("default-src 'none'; base-uri 'none'; style-src 'unsafe-inline'; script-src 'sha256-%s'", base64.StdEncoding.EncodeToString(sum[:])),
	}
	for _, s := range sections(r) {
		shown := pageSection{section: s}
		if s.chart != nil && len(s.chart.series) > 0 {
			encoded, err := s.chart.encode()
			if err != nil {
				return err
			}
			shown.Chart = string(encoded)
		}
		page.Sections = append(page.Sections, shown)
	}
	return template.Must(template.New("page").Parse(pageTemplate)).Execute(w, page)
}

func (c *chart) encode() (_ []byte, err error) {
	var encoded pageChart
	bars, curves := charts.NewBar(), charts.NewLine()
	for _, s := range c.series {
		encoded.Values = append(encoded.Values, s.values)
		colour := charts.WithItemStyleOpts(opts.ItemStyle{Color: s.colour})
		barData, lineData := make([]opts.BarData, len(s.values)), make([]opts.LineData, len(s.values))
		for i, value := range s.values {
			if value == nil {
				continue
			}
			barData[i].Value, lineData[i].Value = value.Median, value.Median
			if value.WithinNoise {
				barData[i].ItemStyle = &opts.ItemStyle{Opacity: opts.Float(paleOpacity)}
			}
		}
		switch c.shape {
		case logBars, linearBars:
			bars.AddSeries(s.name, barData, colour)
		case stackedShares:
			bars.AddSeries(s.name, barData, colour, charts.WithBarChartOpts(opts.BarChart{Stack: "all"}))
		case lines:
			curves.AddSeries(s.name, lineData, colour)
		}
	}
	bars.Overlap(curves)
	bars.SetXAxis(c.categories).SetGlobalOptions(c.frame()...)
	bars.Validate()
	if encoded.Option, err = json.Marshal(bars.JSON()); err != nil {
		return nil, err
	}
	return json.Marshal(encoded)
}

// frame returns the axes and all else that is not data.
func (c *chart) frame() []charts.GlobalOpts {
	labels := &opts.AxisLabel{Show: opts.Bool(true), Interval: "0", Width: 130, Overflow: "truncate"}
	if len(c.categories) > 8 {
		labels.Rotate = 35
	}
	values := opts.YAxis{Name: c.unit}
	switch c.shape {
	case logBars:
		values.Type = "log"
		values.Min, values.Max = c.decades()
	case stackedShares:
		values.Max = 100
	}
	return []charts.GlobalOpts{
		charts.WithAnimation(false),
		charts.WithXAxisOpts(opts.XAxis{Type: "category", AxisLabel: labels}),
		charts.WithYAxisOpts(values),
		charts.WithLegendOpts(opts.Legend{Show: opts.Bool(true), Left: "110"}),
		charts.WithTooltipOpts(opts.Tooltip{Show: opts.Bool(true), Trigger: "axis"}),
		charts.WithGridOpts(opts.Grid{Left: "35", Right: "10", Top: "60", Bottom: "10", ContainLabel: opts.Bool(true)}),
	}
}

// decades returns the powers of ten around all values, and around 1, where bars start.
func (c *chart) decades() (low, high float64) {
	low, high = 1, 1
	for _, s := range c.series {
		for _, value := range s.values {
			if value != nil {
				low, high = min(low, value.Low), max(high, value.High)
			}
		}
	}
	low, high = math.Pow(10, math.Floor(math.Log10(low))), math.Pow(10, math.Ceil(math.Log10(high)))
	return low, max(high, 10*low)
}
