//go:build linux && (amd64 || arm64)

package powerloss

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

const clients = 8

// load is the clients of one scenario.
type load struct {
	only     []route
	urls     []string
	client   http.Client
	refusals atomic.Int64
	// newest is the latest key, which other clients repeat while its save is on the way to the disk.
	newest atomic.Pointer[string]
}

// listen returns a listener that outlives its servers, so that connections wait for the next.
func (l *load) listen(t *testing.T) *os.File {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testdb.Must(t, err)
	defer listener.Close()
	file, err := listener.File()
	testdb.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	l.urls = append(l.urls, "http://"+listener.Addr().String())
	return file
}

// start runs the clients until stop is called.
func (l *load) start(seed uint64) (stop func()) {
	l.client.Transport = &http.Transport{MaxIdleConnsPerHost: clients}
	routes := append([]route{plainWrite, ballast}, l.only...)
	if l.only == nil {
		routes = append(routes, defaultOrder, defaultOrder, atomicOrder, queuingOrder, defaultCheckout, atomicCheckout, jobCheckout)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for client := range uint64(clients) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, client))
			for n := 0; ctx.Err() == nil; n++ {
				key := fmt.Sprintf("%s-%d-%d", routes[random.IntN(len(routes))], client, n)
				if newest := l.newest.Load(); newest != nil && random.IntN(5) == 0 {
					key = *newest
				} else if routeOf(key).keyed() {
					l.newest.Store(&key)
				}
				l.send(ctx, key, random)
				time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond) // Fewer keys make an image quicker to check.
				l.keepLull()
			}
		})
	}
	return func() {
		cancel()
		wg.Wait()
		l.client.CloseIdleConnections()
	}
}

// keepLull gives two servers a rest each second. Under unbroken load they let the
// WAL grow to many times its usual size, and each image would be as large.
func (l *load) keepLull() {
	const lull = 300 * time.Millisecond
	if intoSecond := time.Duration(time.Now().Nanosecond()); len(l.urls) > 1 && intoSecond < lull {
		time.Sleep(lull - intoSecond)
	}
}

// send makes a few tries at one request, each on any server.
func (l *load) send(ctx context.Context, key string, random *rand.Rand) {
	for range 8 {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, l.urls[random.IntN(len(l.urls))], nil)
		request.Header.Set("Idempotency-Key", key)
		failing := routeOf(key).hasSteps() && random.IntN(3) == 0
		if failing {
			request.Header.Set(failHeader, "yes")
		}
		response, err := l.client.Do(request)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if failing && routeOf(key) == jobCheckout && random.IntN(2) == 0 {
			return // and leave it to Finish
		}
		if response.StatusCode != http.StatusConflict && !failing {
			if response.StatusCode != http.StatusCreated {
				l.refusals.Add(1)
			}
			return
		}
		time.Sleep(500 * time.Microsecond)
	}
}

// ready asks the first server's store.
func (l *load) ready(t *testing.T) bool {
	request, _ := http.NewRequest(http.MethodPost, l.urls[0], nil)
	request.Header.Set("Idempotency-Key", string(readiness))
	response, err := l.client.Do(request)
	testdb.Must(t, err)
	defer response.Body.Close()
	return response.StatusCode == http.StatusCreated
}
