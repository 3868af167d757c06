-- name: CreateOrder :one
INSERT INTO orders (item) VALUES ($1) RETURNING *;

-- name: CountOrders :one
SELECT count(*) FROM orders;
