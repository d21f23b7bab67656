package main

// Tiled logs, read by Tessera's client.

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"golang.org/x/mod/sumdb/note"
)

// Each bad tile ends one of fsck's workers, and it hangs once none is left.
const fsckWorkers = 8

// gzipCounter counts the replies that Go's HTTP client had to decompress.
type gzipCounter struct{ atomic.Int64 }

func (c *gzipCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && reply.Uncompressed {
		c.Add(1)
	}
	return reply, err
}

// fsckCommand checks every bundle and tile, and prints how much it read.
func fsckCommand(args []string) error {
	var gzipped gzipCounter
	var entries int64
	hashBundle := func(raw []byte) ([][]byte, error) {
		var bundle api.EntryBundle
		if err := bundle.UnmarshalText(raw); err != nil {
			return nil, err
		}
		var hashes [][]byte
		for _, entry := range bundle.Entries {
			hashes = append(hashes, rfc6962.DefaultHasher.HashLeaf(entry))
			entries++
		}
		return hashes, nil
	}
	verifier := must(note.NewVerifier(args[0]))
	fetcher := must(client.NewHTTPFetcher(must(url.Parse(args[1])), &http.Client{Transport: &gzipped}))
	check := fsck.New(verifier.Name(), verifier, fetcher, hashBundle, fsck.Opts{N: fsckWorkers})
	if err := check.Check(context.Background()); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]int64{"entries": entries, "gzipped": gzipped.Load()})
}

// receiptCommand prints a tlog-proof, with an inclusion proof that Tessera builds from the tiles.
func receiptCommand(args []string) error {
	ctx, index := context.Background(), number(args[2])
	verifier := must(note.NewVerifier(args[0]))
	fetcher := must(client.NewHTTPFetcher(must(url.Parse(args[1])), nil))
	checkpoint, signed, _, err := client.FetchCheckpoint(ctx, fetcher.ReadCheckpoint, verifier, verifier.Name())
	if err != nil {
		return err
	}
	builder := must(client.NewProofBuilder(ctx, checkpoint.Size, fetcher.ReadTile))
	proof, err := builder.InclusionProof(ctx, uint64(index))
	if err != nil {
		return err
	}
	fmt.Printf("%s%d\n", receiptHeader, index)
	for _, hash := range proof {
		fmt.Println(base64.StdEncoding.EncodeToString(hash))
	}
	fmt.Printf("\n%s", signed)
	return nil
}
