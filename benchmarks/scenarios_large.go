package main

import "github.com/idemkit/idemkit/benchmarks/internal/load"

const mib = 1 << 20

// onHTTP is idemkit on net/http, under one burst.
func onHTTP(id, name string, burst load.Burst, extra func() []byte) *contender {
	return serving(id, name, variant, "-middleware sqlite -router http", atOnce(burst, extra))
}

// extraBytes leaves room in a body of so many MiB for the rest of the work.
func extraBytes(bodyMiB int) int { return bodyMiB*mib - 1024 }

// dense fills a body with the smallest members, which take the most time and memory.
func dense(bodyMiB int) func() []byte {
	return func() []byte { return load.Members(extraBytes(bodyMiB)/load.SmallMember, load.SmallMember) }
}

func nestedBody(bodyMiB int) scenario {
	flat := onHTTP("flat", "Flat", load.Burst{Requests: 1}, dense(bodyMiB))
	nested := onHTTP("nested", "Nested 60 deep", load.Burst{Requests: 1}, func() []byte { return load.Nested(dense(bodyMiB)(), 60) })
	return scenario{name: "nested", title: english.Sprintf("One JSON body of %d MiB", bodyMiB), table: burstTable, effort: fewer,
		contenders: []*contender{flat, nested}, comparisons: []comparison{{figure: longest, of: nested, against: flat, atMost: 1.5}}}
}

func besideLargeBodies(bodyMiB int) scenario {
	alone := onHTTP("alone", "One large body alone", load.Burst{Requests: 1}, dense(bodyMiB))
	small := onHTTP("small", "100 kB beside four large bodies", load.Burst{Requests: 4, Beside: load.Members(1000, 100)}, dense(bodyMiB))
	return scenario{name: "beside", title: english.Sprintf("Beside JSON bodies of %d MiB", bodyMiB), table: burstTable, effort: fewer,
		contenders: []*contender{alone, small}, comparisons: []comparison{{figure: longest, of: small, against: alone, atMost: 0.5}}}
}

// largeBodies sends many times the memory that the server may take.
func largeBodies(burst, bodyMiB int) scenario {
	requests := max(1, burst/10)
	ours := onHTTP("idemkit", "idemkit", load.Burst{Requests: requests}, func() []byte { return load.Members(extraBytes(bodyMiB)/512, 512) })
	return scenario{name: "bodies", title: english.Sprintf("%d JSON bodies of %d MiB", requests, bodyMiB), table: burstTable, effort: single,
		contenders: []*contender{ours}, comparisons: []comparison{{figure: peakMemory, of: ours, atMost: 300}}}
}

func largeResponses(burst int) scenario {
	requests := max(1, burst/4)
	keyless := onHTTP("keyless", "No key", load.Burst{Requests: requests, Padding: 7 * mib, Keyless: true}, nil)
	keyed := onHTTP("keyed", "With a key", load.Burst{Requests: requests, Padding: 7 * mib}, nil)
	return scenario{name: "responses", title: english.Sprintf("%d responses of 7 MiB", requests), table: burstTable, effort: single,
		contenders: []*contender{keyless, keyed}, comparisons: []comparison{{figure: peakMemory, of: keyed, against: keyless}}}
}
