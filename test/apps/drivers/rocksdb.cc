// SPDX-License-Identifier: BSD-3-Clause

// Usage: ycsb_rocksdb FOLDER <OPERATIONS. test/apps/ycsb.py describes the operations.

#include <iostream>
#include <memory>

#include <rocksdb/db.h>

static void
require(const rocksdb::Status &status)
{
	if (!status.ok()) {
		std::cerr << status.ToString() << "\n";
		exit(EXIT_FAILURE);
	}
}

static void
scan(rocksdb::DB *db, const std::string &key, int count)
{
	std::unique_ptr<rocksdb::Iterator> cursor(db->NewIterator({}));

	for (cursor->Seek(key); cursor->Valid() && count > 1; count--) {
		cursor->Next();
	}
	require(cursor->status());
}

int
main(int argc, char **argv)
{
	rocksdb::Options options;
	rocksdb::DB *db;
	std::string verb, key, argument, value;

	options.create_if_missing = true;
	require(rocksdb::DB::Open(options, argv[1], &db));
	std::ios::sync_with_stdio(false);
	while (std::cin >> verb >> key >> argument) {
		if (verb == "read" || verb == "modify") {
			require(db->Get({}, key, &value));
		}
		if (verb == "scan") {
			scan(db, key, std::stoi(argument));
		} else if (verb != "read") {
			require(db->Put({}, key, argument));
		}
	}
	// The table that these writes will cost belongs to this run, not to the next open.
	require(db->Flush({}));
	require(db->Close());
	delete db;
}
