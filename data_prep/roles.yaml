# English words for kinds of products, by role, as they stand in the names of categories.
top: [top, shirt, tshirt, tee, blouse, sweater, jumper, pullover, knitwear, sweatshirt, hoodie, polo, poloshirt,
  tank, camisole, tunic, turtleneck, bodysuit]
bottom: [bottoms, trousers, pants, jeans, chinos, skirt, miniskirt, shorts, bermudas, leggings, joggers, sweatpants,
  culottes]
one-piece: [dress, gown, jumpsuit, playsuit, romper, dungarees, overalls, kaftan]
outerwear: [outerwear, coat, overcoat, raincoat, trenchcoat, jacket, blazer, parka, anorak, cardigan, gilet,
  waistcoat, vest, poncho]
footwear: [footwear, shoes, boots, sandals, sneakers, trainers, heels, pumps, loafers, mules, espadrilles, slippers]
bag: [bag, handbag, tote, clutch, backpack, satchel]
accessory: [jewellery, jewelry, earrings, necklace, bracelet, brooch, watch, hat, cap, beanie, scarf, scarves, gloves,
  belt, necktie, sunglasses, eyewear, wallet, purse, socks, tights, umbrella]
underwear: [underwear, lingerie, intimates, bra, briefs, panties, boxers, nightwear, sleepwear, pyjamas, pajamas,
  nightgown, swim, swimwear, swimsuit, bikini]
beauty: [beauty, perfume, fragrance, cosmetics, makeup, lipstick, skincare]
home: [home, homeware, furniture, deco, decor, decoration, sofa, armchair, chair, stool, bench, table, desk, bed,
  cabinet, wardrobe, drawers, shelf, bookcase, rack, hanger, lamp, lighting, rug, mat, curtains, cushion, pillow,
  blanket, bedding, duvet, towel, mirror, clock, vase, candle, pot, bowl, plate, mug, glassware, tableware, kitchen,
  bathroom, sink, faucet, oven, door, storage, box, basket, bin]
