package main

import (
	"errors"

	"gorm.io/gorm"
)

// This file is ordinary GORM code, which knows nothing of idemkit.

type product struct {
	Name  string `gorm:"primaryKey"`
	Stock int
}

type order struct {
	ID       uint   `json:"id"`
	Product  string `json:"product"`
	Quantity int    `json:"quantity"`
	Gift     bool   `json:"gift"`
}

var errOutOfStock = errors.New("not enough of this product is in stock")

func placeOrder(db *gorm.DB, o *order) error {
	return db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(o).Error; err != nil {
			return err
		}
		return take(tx, o.Product, o.Quantity)
	})
}

// addGift adds a sticker while they last. An order stands without one.
func addGift(db *gorm.DB, o *order) error {
	err := db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Model(o).Update("gift", true).Error; err != nil {
			return err
		}
		return take(tx, "sticker", 1)
	})
	if errors.Is(err, errOutOfStock) {
		o.Gift = false
		return nil
	}
	return err
}

func take(tx *gorm.DB, name string, quantity int) error {
	result := tx.Model(&product{}).Where("name = ? AND stock >= ?", name, quantity).Update("stock", gorm.Expr("stock - ?", quantity))
	if result.Error == nil && result.RowsAffected == 0 {
		return errOutOfStock
	}
	return result.Error
}
