package main

import (
	"bytes"
	"image/color"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// drawChart draws a bar for the requests a second of idemkit and of each peer.
func drawChart(path string, s scenario) error {
	plot.DefaultFont.Variant, plotter.DefaultFont.Variant = "Sans", "Sans"
	p := plot.New()
	p.Title.Text, p.Title.Padding = s.title+": requests a second", 8
	var names []string
	var values plotter.XYLabels
	for _, c := range slices.Backward(s.contenders) {
		if c.role == variant {
			continue
		}
		rate, row := perSecond.median(c), float64(len(names))
		bar, err := plotter.NewBarChart(plotter.Values{rate}, 22)
		if err != nil {
			return err
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width, bar.Color = true, row, 0, color.Gray{0xb4}
		if c.role == subject {
			bar.Color = color.RGBA{0x00, 0x7d, 0x9c, 0xff}
		}
		p.Add(bar)
		names = append(names, c.name)
		values.XYs, values.Labels = append(values.XYs, plotter.XY{X: rate, Y: row}), append(values.Labels, number(rate))
	}
	labels, err := plotter.NewLabels(values)
	if err != nil {
		return err
	}
	labels.Offset = vg.Point{X: 5, Y: -3}
	p.Add(labels)
	p.NominalY(names...)
	p.Y.Padding = 14 // room for a wider font than the one measured
	p.HideX()
	p.X.Max *= 1.05
	p.Y.Min, p.Y.Max = -0.5, float64(len(names))-0.5
	return saveSVG(path, p)
}

func saveSVG(path string, p *plot.Plot) error {
	const margin = 12
	svg := vgsvg.New(500, 220)
	page := draw.New(svg)
	page.SetColor(color.White) // or a dark theme would hide the text
	page.Fill(page.Path())
	p.Draw(draw.Crop(page, margin, -margin, 0, -margin))
	var text bytes.Buffer
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	// Few readers have this font. Arial has the same widths.
	portable := bytes.ReplaceAll(text.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif"))
	return os.WriteFile(path, portable, 0o644)
}
