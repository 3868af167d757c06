version: "2"
sql:
  # Both databases take this SQL, so one package serves both stores.
  - engine: postgresql
    schema: schema.sql
    queries: queries.sql
    gen:
      go: {package: onsql, out: onsql, omit_unused_structs: true}
  - engine: postgresql
    schema: schema.sql
    queries: [queries.sql, pgx.sql]
    gen:
      go: {package: onpgx, out: onpgx, omit_unused_structs: true, sql_package: pgx/v5}
