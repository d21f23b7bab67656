// Command bench-tessera is the benchmarks' peer: Tessera's POSIX store.
//
//	serve -dir DIR -batch-size N -batch-age D   prints its URL; answers a POST with its index, once durable
//	copy  -dir DIR -from URL -entries N         stores the entries of a tlog-tiles log, in order
//	fsck  -dir DIR -workers N                   checks the store, and prints its checkpoint
//
// It has no module of its own: it is built with the pins of tests/interop.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/api/layout"
	"github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"
)

const origin = "tessera.invalid/bench"

var (
	flags     = flag.NewFlagSet("bench-tessera", flag.ExitOnError)
	dir       = flags.String("dir", "", "the store's folder")
	batchSize = flags.Uint("batch-size", 4096, "write a batch once it has so many entries")
	batchAge  = flags.Duration("batch-age", 100*time.Millisecond, "or once it is so old")
	from      = flags.String("from", "", "the URL of the log to copy")
	entries   = flags.Uint64("entries", 0, "the size of that log")
	workers   = flags.Uint("workers", 1, "of fsck")
	ctx       = context.Background()
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// create makes a store with a new key. The function waits for its last checkpoint.
func create() (*tessera.Appender, func(context.Context) error) {
	private, public, err := note.GenerateKey(rand.Reader, origin)
	check(err)
	check(os.MkdirAll(*dir, 0o700))
	check(os.WriteFile(filepath.Join(*dir, "vkey"), []byte(public), 0o600))
	options := tessera.NewAppendOptions().
		WithCheckpointSigner(must(note.NewSigner(private))).
		WithCheckpointInterval(time.Second).
		WithBatching(*batchSize, *batchAge)
	driver := must(posix.New(ctx, posix.Config{Path: *dir}))
	appender, shutdown, _, err := tessera.NewAppender(ctx, driver, options)
	check(err)
	return appender, shutdown
}

func serve() {
	appender, shutdown := create()
	add := func(w http.ResponseWriter, r *http.Request) {
		entry := make([]byte, r.ContentLength)
		must(io.ReadFull(r.Body, entry))
		index := must(appender.Add(ctx, tessera.NewEntry(entry))())
		must(io.WriteString(w, strconv.FormatUint(index.Index, 10)))
	}
	stopping, _ := signal.NotifyContext(ctx, syscall.SIGTERM)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { check(http.Serve(listener, http.HandlerFunc(add))) }()
	fmt.Printf("http://%s\n", listener.Addr())
	<-stopping.Done()
	check(shutdown(ctx))
}

func parseBundle(raw []byte) ([][]byte, error) {
	var bundle api.EntryBundle
	err := bundle.UnmarshalText(raw)
	return bundle.Entries, err
}

func copyLog() {
	appender, shutdown := create()
	withoutGzip := &http.Client{Transport: &http.Transport{DisableCompression: true}}
	source := must(client.NewHTTPFetcher(must(url.Parse(*from)), withoutGzip))
	bundles := make(chan []byte, 64)
	go func() {
		for part := range layout.Range(0, *entries, *entries) {
			bundles <- must(source.ReadEntryBundle(ctx, part.Index, part.Partial))
		}
		close(bundles)
	}()
	var last tessera.IndexFuture
	for raw := range bundles {
		for _, entry := range must(parseBundle(raw)) {
			last = appender.Add(ctx, tessera.NewEntry(entry))
		}
	}
	must(last())
	check(shutdown(ctx))
}

func leafHashes(raw []byte) ([][]byte, error) {
	leaves, err := parseBundle(raw)
	for i, entry := range leaves {
		leaves[i] = rfc6962.DefaultHasher.HashLeaf(entry)
	}
	return leaves, err
}

func checkStore() {
	verifier := must(note.NewVerifier(string(must(os.ReadFile(filepath.Join(*dir, "vkey"))))))
	store := &client.FileFetcher{Root: *dir}
	check(fsck.New(origin, verifier, store, leafHashes, fsck.Opts{N: *workers}).Check(ctx))
	must(os.Stdout.Write(must(store.ReadCheckpoint(ctx))))
}

func main() {
	commands := map[string]func(){"serve": serve, "copy": copyLog, "fsck": checkStore}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: bench-tessera (serve | copy | fsck) -dir DIR [flags]")
	}
	check(flags.Parse(os.Args[2:]))
	commands[os.Args[1]]()
}
