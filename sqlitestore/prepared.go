package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/sqlitestore/internal/anydriver"
)

// preparedConn is a connection for the store's own statements, which it keeps
// prepared and runs without database/sql. One goroutine uses it at a time.
type preparedConn struct {
	conn       *anydriver.Conn
	statements map[string]anydriver.Stmt
	args       []driver.NamedValue
	row        [rowWidth + 4]driver.Value
}

func prepareOn(c *anydriver.Conn) preparedConn {
	return preparedConn{conn: c, statements: map[string]anydriver.Stmt{}}
}

func (p *preparedConn) close() error {
	for _, s := range p.statements {
		_ = s.Close()
	}
	return p.conn.Close()
}

// exec returns the number of rows that the statement changed.
func (p *preparedConn) exec(query string, args ...driver.Value) (int64, error) {
	s, err := p.bind(query, args)
	if err != nil {
		return 0, err
	}
	return sqlstore.Affected(s.ExecContext(context.Background(), p.args))
}

// each calls visit on the query's rows, until it returns an error. io.EOF only ends the
// query. The slice lasts until the next row is read.
func (p *preparedConn) each(columns int, visit func([]driver.Value) error, query string, args ...driver.Value) error {
	s, err := p.bind(query, args)
	if err != nil {
		return err
	}
	rows, err := s.QueryContext(context.Background(), p.args)
	if err != nil {
		return err
	}
	defer rows.Close()
	for row := p.row[:columns]; err == nil; {
		if err = rows.Next(row); err == nil {
			err = visit(row)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// first returns the query's first row, or nil. The slice lasts until the next call.
func (p *preparedConn) first(columns int, query string, args ...driver.Value) (row []driver.Value, err error) {
	err = p.each(columns, func(v []driver.Value) error {
		row = v
		return io.EOF
	}, query, args...)
	return row, err
}

// pragma returns the value of a pragma that is a number.
func (p *preparedConn) pragma(query string) (int64, error) {
	row, err := p.first(1, query)
	if row == nil {
		return 0, err
	}
	value, _ := row[0].(int64)
	return value, nil
}

// bind returns the prepared form of query, and leaves its arguments in p.args.
func (p *preparedConn) bind(query string, args []driver.Value) (anydriver.Stmt, error) {
	p.args = numbered(p.args, args)
	if s, ok := p.statements[query]; ok {
		return s, nil
	}
	s, err := p.conn.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	p.statements[query] = s.(anydriver.Stmt)
	return s.(anydriver.Stmt), nil
}

// numbered returns args as the driver takes them, reusing the memory of buffer.
func numbered[T driver.Value](buffer []driver.NamedValue, args []T) []driver.NamedValue {
	buffer = buffer[:0]
	for i, v := range args {
		buffer = append(buffer, driver.NamedValue{Ordinal: i + 1, Value: v})
	}
	return buffer
}
