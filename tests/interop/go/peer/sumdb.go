package main

// Checkpoints, keys and proofs, judged by golang.org/x/mod.

import (
	"fmt"
	"os"
	"strings"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const receiptHeader = "c2sp.org/tlog-proof@v1\nindex "

func openCheckpoint(vkey string, signed []byte) (torchwood.Checkpoint, error) {
	verifier, err := note.NewVerifier(vkey)
	if err != nil {
		return torchwood.Checkpoint{}, err
	}
	opened, err := note.Open(signed, note.VerifierList(verifier))
	if err != nil {
		return torchwood.Checkpoint{}, err
	}
	// tlog.ParseTree knows only the origin of Go's checksum database.
	return torchwood.ParseCheckpoint(opened.Text)
}

func parseHashes(lines string) []tlog.Hash {
	var hashes []tlog.Hash
	for _, line := range strings.Fields(lines) {
		hashes = append(hashes, must(tlog.ParseHash(line)))
	}
	return hashes
}

// openCommand prints the origin, size and root of a checkpoint that the key signed.
func openCommand(args []string) error {
	checkpoint, err := openCheckpoint(args[0], read(args[1]))
	if err != nil {
		return err
	}
	fmt.Println(checkpoint.Origin, checkpoint.N, checkpoint.Hash)
	return nil
}

// signCommand prints the text as a signed note.
func signCommand(args []string) error {
	signer, err := note.NewSigner(string(read(args[0])))
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(must(note.Sign(&note.Note{Text: args[1]}, signer)))
	return err
}

func inclusionCommand(args []string) error {
	head, signed, _ := strings.Cut(string(read(args[1])), "\n\n")
	head, found := strings.CutPrefix(head, receiptHeader)
	if !found {
		return fmt.Errorf("%s is not a receipt", args[1])
	}
	index, proof, _ := strings.Cut(head, "\n")
	tree, err := openCheckpoint(args[0], []byte(signed))
	if err != nil {
		return err
	}
	leaf := tlog.RecordHash(read(args[2]))
	return tlog.CheckRecord(parseHashes(proof), tree.N, tree.Hash, number(index), leaf)
}

func consistencyCommand(args []string) error {
	older, err := openCheckpoint(args[0], read(args[1]))
	if err != nil {
		return err
	}
	newer, err := openCheckpoint(args[0], read(args[2]))
	if err != nil {
		return err
	}
	proof := parseHashes(string(read(args[3])))
	return tlog.CheckTree(proof, newer.N, newer.Hash, older.N, older.Hash)
}
