package main

// Commits, verified and signed by go-cose.

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/veraison/go-cose"
)

// parseKey returns the name and the 32 bytes of a vkey or of a private key.
func parseKey(text string) (string, []byte) {
	fields := strings.SplitN(strings.TrimPrefix(text, "PRIVATE+KEY+"), "+", 3)
	return fields[0], must(base64.StdEncoding.DecodeString(fields[2]))[1:]
}

// coseVerifyCommand prints what the protected header of a validly signed commit says.
func coseVerifyCommand(args []string) error {
	_, public := parseKey(args[0])
	verifier := must(cose.NewVerifier(cose.AlgorithmEdDSA, ed25519.PublicKey(public)))
	var message cose.Sign1Message
	if err := message.UnmarshalCBOR(read(args[1])); err != nil {
		return err
	}
	if err := message.Verify(nil, verifier); err != nil {
		return err
	}
	header := message.Headers.Protected
	claims := header[cose.HeaderLabelCWTClaims].(map[any]any)
	return json.NewEncoder(os.Stdout).Encode(map[string]any{
		"type":     header[cose.HeaderLabelContentType],
		"kid":      header[cose.HeaderLabelKeyID],
		"issuer":   claims[cose.CWTClaimIssuer],
		"subject":  claims[cose.CWTClaimSubject],
		"audience": claims[cose.CWTClaimAudience],
	})
}

// coseSignCommand prints, in hex, a run whose only commit is its seal.
func coseSignCommand(args []string) error {
	name, seed := parseKey(string(read(args[0])))
	key := ed25519.NewKeyFromSeed(seed)
	header := cose.ProtectedHeader{
		cose.HeaderLabelAlgorithm:   cose.AlgorithmEdDSA,
		cose.HeaderLabelContentType: "application/vnd.nightlog.commit+cbor",
		cose.HeaderLabelKeyID:       []byte(key.Public().(ed25519.PublicKey)),
		cose.HeaderLabelCWTClaims: cose.CWTClaims{
			cose.CWTClaimIssuer:   name,
			cose.CWTClaimSubject:  args[2],
			cose.CWTClaimAudience: args[1],
		},
	}
	payload := must(must(cbor.CoreDetEncOptions().EncMode()).Marshal(map[string]any{
		"v":       1,
		"seq":     0,
		"kind":    "seal",
		"time":    time.Now().UnixMilli(),
		"parents": [][]byte{},
		"body":    map[string]any{"status": "done", "others": []any{-1, true, nil, []byte{0}, "é"}},
	}))
	signer := must(cose.NewSigner(cose.AlgorithmEdDSA, key))
	entry, err := cose.Sign1(rand.Reader, signer, cose.Headers{Protected: header}, payload, []byte(args[3]))
	if err != nil {
		return err
	}
	fmt.Printf("%x\n", entry)
	return nil
}
