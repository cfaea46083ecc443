from spa_jupyter.spark.monkeypatches import Monkeypatches


def test_an_inherited_method_is_inherited_again():
    class Child(dict):
        pass

    patches = Monkeypatches()
    patches.wrap(Child, "get", lambda stock: lambda self, key: stock(self, key, "patched"))
    assert Child().get(1) == "patched"
    patches.undo()
    assert "get" not in vars(Child)


def test_a_later_patch_of_somebody_else_is_left_alone():
    class Owner:
        method = len

    patches = Monkeypatches()
    patches.set(Owner, "method", min)
    Owner.method = max
    patches.undo()
    assert Owner.method is max
