from icl_noise.cli.figures import main

if __name__ == "__main__":
    main()
