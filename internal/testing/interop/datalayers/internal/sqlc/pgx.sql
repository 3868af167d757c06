-- name: CopyOrders :copyfrom
INSERT INTO orders (item) VALUES ($1);

-- name: DeleteOrders :batchexec
DELETE FROM orders WHERE id = $1;
