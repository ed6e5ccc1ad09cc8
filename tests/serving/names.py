def names_of(recommender):
    """Raw ids by item id."""
    return ["", *recommender.vocabulary.column.to_pylist()]
