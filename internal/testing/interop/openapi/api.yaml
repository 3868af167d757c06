# Write idemkit.json beside this file: idemkit openapi --policy ietf > idemkit.json
openapi: 3.1.0
info:
  title: Orders
  version: "1"
paths:
  /orders:
    post:
      parameters:
        - $ref: idemkit.json#/components/parameters/IdempotencyKey
      responses:
        "201":
          description: The order was made.
          headers:
            Idempotent-Replayed:
              $ref: idemkit.json#/components/headers/Idempotent-Replayed
        "400":
          $ref: idemkit.json#/components/responses/IdempotencyError400
        "409":
          $ref: idemkit.json#/components/responses/IdempotencyError409
        "410":
          $ref: idemkit.json#/components/responses/IdempotencyError410
        "413":
          $ref: idemkit.json#/components/responses/IdempotencyError413
        "500":
          $ref: idemkit.json#/components/responses/IdempotencyError500
        "503":
          $ref: idemkit.json#/components/responses/IdempotencyError503
        # Leave this one out under the policies rumo and stripe, which have no 422.
        "422":
          $ref: idemkit.json#/components/responses/IdempotencyError422
