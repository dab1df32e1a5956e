// Writes each of Go's own profiles into the folder that its argument names.
package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var total int
var kept [][]byte

func inlinedStep(i int) int { return total*31 + i/7 }

//go:noinline
func spin(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		for i := 0; i < 1000000; i++ {
			total = inlinedStep(i)
		}
	}
}

//go:noinline
func keep() { kept = append(kept, make([]byte, 1<<20)) }

var dropped []byte

//go:noinline
func drop() { dropped = make([]byte, 1<<16) }

//go:noinline
func contend() {
	var lock sync.Mutex
	var done sync.WaitGroup
	for i := 0; i < 3; i++ {
		done.Add(1)
		go func() {
			lock.Lock()
			time.Sleep(30 * time.Millisecond)
			lock.Unlock()
			done.Done()
		}()
	}
	done.Wait()
}

func create(name string) *os.File {
	file, err := os.Create(filepath.Join(os.Args[1], name))
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.MemProfileRate = 1
	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(1)
	pprof.StartCPUProfile(create("cpu"))
	for _, tenant := range []string{"red", "blue"} {
		pprof.Do(context.Background(), pprof.Labels("tenant", tenant), func(context.Context) {
			spin(300 * time.Millisecond)
		})
	}
	pprof.StopCPUProfile()
	for i := 0; i < 5; i++ {
		keep()
		drop()
	}
	dropped = nil
	contend()
	runtime.GC()
	runtime.GC()
	for _, name := range []string{"heap", "allocs", "block", "mutex", "goroutine"} {
		pprof.Lookup(name).WriteTo(create(name), 0)
	}
}
