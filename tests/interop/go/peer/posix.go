package main

// Tiled logs, written by Tessera's POSIX store.

import (
	"bytes"
	"context"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"
)

// appendCommand adds each line of a file as an entry, and returns once a checkpoint covers them.
// It asks the policy's witnesses to cosign, and publishes the checkpoint even if they refuse.
func appendCommand(args []string) error {
	ctx := context.Background()
	entries := bytes.Split(read(args[2]), []byte("\n"))
	witnesses := must(tessera.NewWitnessGroupFromPolicy(read(args[3])))
	options := tessera.NewAppendOptions().
		WithCheckpointSigner(must(note.NewSigner(string(read(args[0]))))).
		WithBatching(uint(len(entries)), time.Minute).
		WithCheckpointInterval(100*time.Millisecond).
		WithWitnesses(witnesses, &tessera.WitnessOptions{FailOpen: true, Timeout: time.Minute})
	driver := must(posix.New(ctx, posix.Config{Path: args[1]}))
	appender, shutdown, reader, err := tessera.NewAppender(ctx, driver, options)
	if err != nil {
		return err
	}
	var last tessera.IndexFuture
	for _, entry := range entries {
		last = appender.Add(ctx, tessera.NewEntry(entry))
	}
	awaiter := tessera.NewPublicationAwaiter(ctx, reader.ReadCheckpoint, 10*time.Millisecond)
	if _, _, err := awaiter.Await(ctx, last); err != nil {
		return err
	}
	return shutdown(ctx)
}
