# From the ground up. core/ledger, which the shim shares, is declared at the top level.
memcreep_add_proto(memcreep_journal_proto recording/journal.proto)

memcreep_layer(core/base LIBRARIES absl::statusor absl::strings absl::str_format)
memcreep_layer(core/model LAYERS core/base LIBRARIES absl::flat_hash_map absl::time)
memcreep_layer(core/kernel LAYERS core/ledger core/base LIBRARIES absl::flat_hash_map)
memcreep_layer(core/recording LAYERS core/kernel LIBRARIES memcreep_journal_proto absl::flat_hash_set ZLIB::ZLIB)
memcreep_layer(core/symbolize LAYERS core/recording LIBRARIES PkgConfig::dw PkgConfig::elf)
memcreep_layer(core/heap LAYERS core/symbolize)
memcreep_layer(core/collect LAYERS core/heap)
memcreep_layer(core/books LAYERS core/model core/symbolize LIBRARIES absl::btree)
memcreep_layer(core/diagnose LAYERS core/ledger core/model LIBRARIES absl::flat_hash_map absl::flat_hash_set)
memcreep_layer(core/views LAYERS core/model LIBRARIES absl::flat_hash_map)
memcreep_layer(core/gate LAYERS core/diagnose core/views)
