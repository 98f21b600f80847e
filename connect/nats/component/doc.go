// Package component gives pipeline files the nats source and sink, and the reorder stage:
//
//	registry := config.NewRegistry(component.All()...)
//
// It stands apart so that neither package nats nor package config brings in the other's dependencies. Who owns
// an item, what blocks and what keeps order is as package nats says.
package component
