// SPDX-License-Identifier: BSD-3-Clause

// Usage: ycsb_boltdb FILE <OPERATIONS. test/apps/ycsb.py describes the operations.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	bolt "go.etcd.io/bbolt"
)

var table = []byte("usertable")

func require(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func read(db *bolt.DB, key string, count int) error {
	return db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(table).Cursor()
		found, value := cursor.Seek([]byte(key))
		if string(found) != key {
			return fmt.Errorf("no record %s", key)
		}
		for ; found != nil && count > 0; count-- {
			// The value is mapped: only a look at it reads it.
			if value[len(value)-1] == 0 {
				return fmt.Errorf("record %s is damaged", found)
			}
			found, value = cursor.Next()
		}
		return nil
	})
}

func write(db *bolt.DB, key, value string) error {
	return db.Update(func(tx *bolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(table)
		if err != nil {
			return err
		}
		return bucket.Put([]byte(key), []byte(value))
	})
}

func main() {
	db, err := bolt.Open(os.Args[1], 0o600, nil)
	require(err)
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		words := strings.Split(lines.Text(), " ")
		verb, key, argument := words[0], words[1], words[2]
		db.NoSync = verb == "load"
		if verb == "read" || verb == "modify" {
			require(read(db, key, 1))
		}
		if verb == "scan" {
			count, err := strconv.Atoi(argument)
			require(err)
			require(read(db, key, count))
		} else if verb != "read" {
			require(write(db, key, argument))
		}
	}
	require(lines.Err())
	require(db.Close())
}
