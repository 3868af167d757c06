//go:build unix

package crashtest

import (
	"math/rand/v2"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// pair is two servers on one database, each on a port of its own.
type pair struct {
	t       *testing.T
	role    role
	ports   [2]port
	servers [2]*child
}

func startPair(t *testing.T, r role) *pair {
	p := &pair{t: t, role: r, ports: [2]port{listen(t), listen(t)}}
	for i := range p.servers {
		p.servers[i] = start(t, r, p.ports[i].file)
	}
	return p
}

func (p *pair) ready() {
	for _, server := range p.servers {
		server.ready()
	}
}

// kill replaces the victim, and one time in twenty both servers.
func (p *pair) kill(random *rand.Rand, victim int) {
	victims := []int{victim}
	if random.IntN(20) == 0 {
		victims = []int{0, 1}
	}
	for _, i := range victims {
		testdb.Must(p.t, p.servers[i].cmd.Process.Kill())
		p.servers[i].killed()
	}
	if len(victims) == len(p.servers) {
		removeLargeWAL(p.t, p.role.DB)
	}
	for _, i := range victims {
		p.servers[i] = start(p.t, p.role, p.ports[i].file)
	}
}

func (p *pair) end() {
	for _, server := range p.servers {
		if err := server.end(); err != nil {
			p.t.Errorf("a server ended with %v:\n%s", err, &server.stderr)
		}
	}
}
