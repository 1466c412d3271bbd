import type { OrderItem } from "./operations";

const PRODUCTS = [
  { productId: "beans", name: "Espresso beans, 1 kg", price: 24 },
  { productId: "grinder", name: "Hand grinder", price: 68.5 },
  { productId: "filters", name: "Paper filters", price: 6.25 },
  { productId: "kettle", name: "Gooseneck kettle", price: 54 },
  { productId: "mug", name: "Stoneware mug", price: 14.75 },
  { productId: "scale", name: "Pocket scale", price: 31 },
];

const upTo = (most: number) => 1 + Math.floor(Math.random() * most);

export function randomBasket(): OrderItem[] {
  const first = upTo(PRODUCTS.length) - 1;
  return PRODUCTS.slice(first, first + upTo(3)).map((product) => ({
    ...product,
    quantity: upTo(3),
  }));
}
