// Package proc reads what Linux counts for a process. Elsewhere each figure is NaN.
package proc

import (
	"fmt"
	"math"
	"os"
	"strings"
)

// PeakMiB is the most memory that was ever resident, C's included. The rusage of
// a child will not do: it starts at its parent's figure.
func PeakMiB(pid int) float64 { return counter(pid, "status", "VmHWM") / 1024 }

// BytesWritten is what the process has sent on its way to the disk, in whole pages.
func BytesWritten(pid int) float64 { return counter(pid, "io", "write_bytes") }

func counter(pid int, file, name string) float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+name+":")
	var value float64
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return math.NaN()
	}
	return value
}
